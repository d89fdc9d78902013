// One rank's call: its tensors by the names and shapes that a rule gives them, in the dtypes that the call asks for.
#pragma once

#include <functional>
#include <fusedops/core/heads.hpp>
#include <fusedops/dist/sharding.hpp>
#include <map>
#include <memory>

#include "support/environment.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

namespace sh = fo::sharding;

/// A range for every axis of a rule.
using shard = std::map<char, sh::range>;
using named_values = std::map<std::string, numbers>;

inline index_t length_of(const sh::range& part) { return part.end - part.begin; }
inline index_t entries_for(index_t elements, int per) { return (elements + per - 1) / per; }

/// The shard's elements, as places in the whole row-major tensor.
inline std::vector<index_t> places_of(const sh::tensor& described, const shard& ranges) {
  std::vector<index_t> places{0};
  const auto descend = [&](char axis, int per) {
    const sh::range& part = ranges.at(axis);
    std::vector<index_t> longer;
    for (const index_t place : places) {
      const index_t first = place * entries_for(part.extent, per) + part.begin / per;
      for (index_t i = 0; i < entries_for(length_of(part), per); ++i) longer.push_back(first + i);
    }
    places = std::move(longer);
  };
  for (const sh::dimension& dimension : described.dimensions) {
    descend(dimension.axis, dimension.per);
    if (dimension.inner != 0) descend(dimension.inner, 1);
  }
  return places;
}

class rank_call {
 public:
  fo::basic_context<target_32> ctx;
  bool only_measures = false;  ///< the pass that finds what is `max_before_cast`
  named_values inputs;         ///< with the amaxes of all ranks, after that pass

  rank_call(const sh::rule& rule, shard ranges) : rule_(rule), ranges_(std::move(ranges)) {}

  [[nodiscard]] bool has(const std::string& name) const { return rule_.find_tensor(name) >= 0; }
  [[nodiscard]] index_t length(char axis) const { return length_of(ranges_.at(axis)); }

  /// A call learns where it begins only if the rule says that it must.
  [[nodiscard]] index_t offset(char axis) const {
    return rule_.axes[rule_.find_axis(axis)].splits == sh::split::with_offset ? ranges_.at(axis).begin : 0;
  }

  /// The amax of all ranks, or null if there was no measuring pass.
  const float* known_amax(const std::string& name) {
    return inputs.count(name) == 0 ? nullptr : constant<float>(inputs.at(name)).data;
  }

  template <class T = float>
  fo::matrix_view<T> matrix(const std::string& name) {
    const fo::extents shape = matrix_shape(name);
    return fo::matrix(pointer<T>(name), shape.rows, shape.cols);
  }

  /// It is left out if the rule lacks it.
  template <class T = float>
  fo::vector_view<T> vector(const std::string& name) {
    if (!has(name)) return {};
    const fo::extents shape = matrix_shape(name);
    return fo::vector(pointer<T>(name), shape.rows * shape.cols);
  }

  template <class T = float>
  fo::heads_view<T> heads(const std::string& name) {
    const std::vector<index_t> shape = shape_of(name);
    return fo::heads(pointer<T>(name), {shape[0], shape[1], shape[2], shape[3]});
  }

  /// For an argument that the rule does not describe.
  template <class T>
  fo::vector_view<T> constant(const numbers& values) {
    const auto size = static_cast<index_t>(values.size());
    constants_.push_back(std::make_unique<tensor>("constant", dtype_of<T>, fo::extents{1, size}));
    if (size > 0) constants_.back()->assign(values);
    return constants_.back()->as_vector<T>();
  }

  void lend_workspace(std::size_t bytes) { lend_workspace(ctx, bytes); }

  template <class Arch>
  void lend_workspace(fo::basic_context<Arch>& borrower, std::size_t bytes) {
    environment_.lend_workspace(borrower, bytes);
  }

  /// Empty if the call did not ask for the tensor.
  [[nodiscard]] numbers read(const std::string& name) const {
    const auto found = stored_.find(name);
    if (found == stored_.end()) return {};
    const stored& kept = found->second;
    numbers values = kept.memory->read();
    if (!kept.has_nibbles) return values;
    const fo::extents shape = matrix_shape(name);
    numbers codes;
    for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
      codes.push_back(static_cast<int>(values[byte_of(i, shape)]) >> (i % shape.cols % 2 * 4) & 15);
    }
    return codes;
  }

 private:
  struct stored {
    std::unique_ptr<tensor> memory;
    bool has_nibbles;
  };

  static index_t byte_of(index_t code, fo::extents shape) {
    return code / shape.cols * entries_for(shape.cols, 2) + code % shape.cols / 2;
  }

  [[nodiscard]] const sh::tensor& described(const std::string& name) const {
    if (!has(name)) throw std::logic_error("the rule has no tensor " + name);
    return rule_.tensors[rule_.find_tensor(name)];
  }

  [[nodiscard]] std::vector<index_t> shape_of(const std::string& name) const {
    std::vector<index_t> shape;
    for (const sh::dimension& dimension : described(name).dimensions) {
      const index_t inner = dimension.inner == 0 ? 1 : length(dimension.inner);
      shape.push_back(entries_for(length(dimension.axis), dimension.per) * inner);
    }
    return shape;
  }

  [[nodiscard]] fo::extents matrix_shape(const std::string& name) const {
    fo::extents result{1, 1};
    int place = 0;
    for (const index_t extent : shape_of(name)) {
      (place++ < described(name).row_dimensions ? result.rows : result.cols) *= extent;
    }
    return result;
  }

  /// The values of a narrow format are its codes.
  template <class T>
  T* pointer(const std::string& name) {
    return reinterpret_cast<T*>(memory_of(name, dtype_of<T>, std::is_same_v<T, fo::e2m1>));
  }

  char* memory_of(const std::string& name, dtype type, bool has_nibbles) {
    if (stored_.count(name) != 0) return stored_.at(name).memory->view.data;
    const fo::extents shape = matrix_shape(name);
    const index_t size = shape.rows * (has_nibbles ? entries_for(shape.cols, 2) : shape.cols);
    auto memory = std::make_unique<tensor>(name, type, fo::extents{1, size});
    if (described(name).is_output) {
      // Ops only raise an amax.
      if (name.find("amax") != std::string::npos) memory->assign({0});
    } else if (size > 0 && has_nibbles) {
      const numbers& codes = inputs.at(name);
      numbers bytes(size);
      for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
        bytes[byte_of(i, shape)] += codes[i] * (i % shape.cols % 2 == 0 ? 1 : 16);
      }
      memory->assign(bytes);
    } else if (size > 0) {
      memory->assign(inputs.at(name));
    }
    return stored_.emplace(name, stored{std::move(memory), has_nibbles}).first->second.memory->view.data;
  }

  const sh::rule& rule_;
  shard ranges_;
  environment environment_;
  std::map<std::string, stored> stored_;
  std::vector<std::unique_ptr<tensor>> constants_;
};

}  // namespace fusedops_test
