// A model that ranks train with a shard each, beside the same model under a single-rank optimizer.
//
// Gradients are small integers, so their sums, means and squared norms are exact in any order and in every dtype.
#pragma once

#include <deque>
#include <fusedops/dist/optimizer_shard.hpp>

#include "ranks.hpp"
#include "support/environment.hpp"
#include "support/random.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {

#if defined(FUSEDOPS_HOST)
/// The host back end ignores streams, but communicators still see which one they are given.
struct test_stream {
  [[nodiscard]] fo::stream_t handle() const { return const_cast<test_stream*>(this); }
};
#else
using test_stream = gpu_stream;
#endif

struct tensor_spec {
  index_t size;
  int bucket;
};

/// Bucket 1 is too short to reach a second rank, bucket 2 is empty, and the longest tensor crosses all ranks.
inline const std::vector<tensor_spec>& uneven_model() {
  static const std::vector<tensor_spec> specs{
      {301, 0}, {0, 0}, {64, 0}, {1, 0}, {7, 1}, {0, 2}, {33, 3}, {is_small_run() ? 1001 : 18001, 3}, {130, 3}};
  return specs;
}

template <class T>
numbers read_floats(fo::vector_view<T> from) {
  std::vector<float> values(from.size);
  if (from.size > 0) copy_bytes(values.data(), from.data, from.size * 4);
  return {values.begin(), values.end()};
}

/// Guarded, misaligned tensors of the model's sizes, and their list.
template <class T>
struct model_tensors {
  std::deque<buffer<T>> each;
  device_memory table{static_cast<index_t>(fo::tensor_list_bytes(uneven_model().size()))};
  fo::tensor_list<T> list;

  explicit model_tensors(const fo::context& ctx) {
    std::vector<fo::vector_view<T>> views;
    for (const tensor_spec& spec : uneven_model()) {
      const placement place{static_cast<index_t>(each.size() % 3)};
      views.push_back(each.emplace_back(fo::extents{1, spec.size}, numbers{0}, place).vector());
    }
    require_ok(fo::make_tensor_list(ctx, views.data(), views.size(), table.data(), table.bytes(), list));
  }
};

template <class Param, class Grad, class Wire>
class sharded_training {
 public:
  test_stream first_stream;
  test_stream second_stream;
  environment env;
  fo::context ctx = make_context();

  model_tensors<Param> params{ctx};
  model_tensors<Grad> grads{ctx};
  buffer<std::int64_t> step{{1, 1}, {0}};
  std::vector<fo::sharded_tensor<Param, Grad>> tensors;
  fo::optimizer_shard_options options{second_stream.handle()};
  std::unique_ptr<buffer<std::uint8_t>> storage;
  fo::optimizer_shard<Param, Grad, Wire> shard;

  // The single rank's.
  model_tensors<Wire> whole_grads{ctx};
  model_tensors<float> whole_masters{ctx};
  model_tensors<float> whole_first{ctx};
  model_tensors<float> whole_second{ctx};
  buffer<std::int64_t> whole_step{{1, 1}, {0}};
  buffer<float> whole_norm{{1, 1}, {0}};

  sharded_training() {
    for (std::size_t i = 0; i < uneven_model().size(); ++i) {
      params.each[i].assign(random_.many_between(uneven_model()[i].size + 1, -1, 1));
      whole_masters.each[i].assign(params.each[i].values());
      tensors.push_back({params.each[i].vector(), grads.each[i].vector(), uneven_model()[i].bucket});
    }
  }

  /// The storage is poisoned, misaligned and no longer than asked for.
  template <class Communicator>
  void make_shard(const Communicator& ranks) {
    const std::size_t bytes = fo::optimizer_shard_bytes(ranks, tensors.data(), tensors.size(), shard, options);
    storage =
        std::make_unique<buffer<std::uint8_t>>(fo::extents{1, static_cast<index_t>(bytes)}, numbers{}, placement{1});
    require_ok(fo::make_optimizer_shard(ctx, ranks, tensors.data(), tensors.size(), storage->pointer(), bytes, shard,
                                        options));
  }

  /// Those of the last of several ranks are zeros, as if it had no tokens. Returns the norm of the reduced ones.
  template <class Communicator>
  double draw_gradients(const Communicator& ranks) {
    double squares = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      numbers own(tensors[i].grad.size);
      numbers total(own.size());
      for (int rank = 0; rank < std::max(ranks.size() - 1, 1); ++rank) {
        for (std::size_t j = 0; j < own.size(); ++j) {
          const auto term = static_cast<double>(random_.below(9) - 4);
          total[j] += term;
          if (rank == ranks.rank()) own[j] = options.mean ? term * ranks.size() : term;
        }
      }
      grads.each[i].assign(own);
      whole_grads.each[i].assign(total);
      for (const double each : total) squares += each * each;
    }
    whole_norm.assign({std::sqrt(squares)});
    return whole_norm[0];
  }

  /// The options of the single rank, which is told the norm.
  template <class Options>
  [[nodiscard]] Options with_norm(Options given) const {
    given.control.grad_norm = whole_norm.pointer();
    return given;
  }

  template <class Communicator>
  void gather(const Communicator& ranks) {
    require_ok(fo::gather_parameters(ctx, ranks, shard));
    require_ok(fo::await_parameters(ctx, shard));
  }

  /// `error` is allowed in the masters, and so before the parameters' rounding.
  void expect_single_rank_results(double error = 0) const {
    for (int i = 0; i < static_cast<int>(tensors.size()); ++i) {
      INFO("tensor ", i);
      const fo::optimizer_piece own = shard.piece(i);
      const numbers masters = whole_masters.each[i].read();
      expect_piece(own.master, masters, own.first, error);
      if (options.states > 0) expect_piece(own.states[0], whole_first.each[i].read(), own.first, 0);
      if (options.states > 1) expect_piece(own.states[1], whole_second.each[i].read(), own.first, 0);
      params.each[i].expect_near(masters, error);
      grads.each[i].expect_unchanged();
    }
    CHECK(step.read() == whole_step.read());
    storage->expect_guards_intact();
    env.expect_faults(0);
  }

  [[nodiscard]] int skipped() const {
    std::int32_t flag = -1;
    copy_bytes(&flag, shard.skipped(), sizeof(flag));
    return flag;
  }

 private:
  fo::context make_context() {
    env.stream = first_stream.handle();
    return env.context();
  }

  static void expect_piece(fo::vector_view<float> piece, const numbers& whole, index_t first, double error) {
    const numbers own = read_floats(piece);
    REQUIRE(first + piece.size <= static_cast<index_t>(whole.size()));
    const auto is_near = [&](double a, double b) { return std::fabs(a - b) <= error; };
    CHECK(std::equal(own.begin(), own.end(), whole.begin() + first, is_near));
  }

  random_source random_{1};
};

}  // namespace fusedops_test
