// The samples of a transducer problem, and which rows they own, as docs/transducer.md defines it.
#pragma once

#include <fusedops/ops/transducer/arguments.hpp>

#include "support/variant.hpp"

namespace fusedops_test {

struct lattice_shape {
  index_t batch;
  index_t max_frames;
  index_t max_labels;
  bool packed = false;
  numbers frames = {};  ///< drawn, if there are none
  numbers labels = {};

  [[nodiscard]] index_t padded_rows() const { return batch * max_frames * (max_labels + 1); }

  [[nodiscard]] std::string description() const {
    return text("%ld samples of up to %ld frames and %ld labels, %s", batch, max_frames, max_labels,
                packed ? "packed" : "padded");
  }

  /// For the suites that know only rows: an even number is padded, and an odd one packed.
  static lattice_shape with_rows(index_t rows) {
    if (rows % 2 == 1) return {2 + rows / 16, 1 + rows / 8, 1 + rows / 12, true};
    const index_t positions = rows % 256 == 0 ? 32 : 2;
    const index_t batch = rows % 256 == 0 ? 4 : 1;
    return {batch, rows / positions / batch, positions - 1};
  }
};

struct sample_rows {
  index_t first;
  index_t pitch;
  index_t frames;
  index_t positions;
  bool is_bad;

  [[nodiscard]] index_t row(index_t frame, index_t position) const { return first + frame * pitch + position; }
};

class transducer_problem : public problem {
 public:
  const lattice_shape shape;

  transducer_problem(const problem_spec& spec, lattice_shape given)
      : problem(spec),
        shape(std::move(given)),
        frame_lengths_(lengths("frame_lengths")),
        label_lengths_(lengths("label_lengths")) {}

  [[nodiscard]] fo::transducer_layout layout() const {
    return {view_of(frame_lengths_), view_of(label_lengths_), shape.max_frames, shape.max_labels, shape.packed};
  }

  [[nodiscard]] std::vector<sample_rows> samples() const {
    std::vector<sample_rows> all;
    index_t first = 0;
    for (index_t sample = 0; sample < shape.batch; ++sample) {
      const double frames = std::clamp(frame_lengths_[sample], 0.0, static_cast<double>(shape.max_frames));
      const double labels = std::clamp(label_lengths_[sample], 0.0, static_cast<double>(shape.max_labels));
      sample_rows own{first, shape.max_labels + 1, static_cast<index_t>(frames), static_cast<index_t>(labels) + 1,
                      frames != frame_lengths_[sample] || labels != label_lengths_[sample]};
      if (shape.packed) own.pitch = own.positions;
      if (!shape.packed && own.is_bad) own = {first, own.pitch, shape.max_frames, own.pitch, true};
      first += (shape.packed ? own.frames : shape.max_frames) * own.pitch;
      own.is_bad = own.is_bad || first > rows;
      all.push_back(own);
    }
    return all;
  }

 protected:
  /// One sample is as long as it may be, if that fits.
  void draw_lengths() {
    if (!shape.frames.empty()) {
      frame_lengths_.assign(shape.frames);
      return label_lengths_.assign(shape.labels);
    }
    numbers frames;
    numbers labels;
    const index_t longest = random.below(shape.batch);
    for (index_t sample = 0, room = rows; sample < shape.batch; ++sample) {
      const index_t positions = 1 + (sample == longest ? shape.max_labels : random.below(shape.max_labels + 1));
      const index_t wanted = sample == longest ? shape.max_frames : 1 + random.below(shape.max_frames);
      const index_t fitting = std::min({wanted, shape.max_frames, room / positions});
      room -= fitting * positions;
      frames.push_back(static_cast<double>(fitting));
      labels.push_back(fitting == 0 ? 0 : static_cast<double>(positions - 1));
    }
    frame_lengths_.assign(frames);
    label_lengths_.assign(labels);
  }

  /// Calls `visit(sample, frame, position, row)`, for bad samples too.
  template <class Visit>
  void each_node(Visit visit) const {
    const std::vector<sample_rows> all = samples();
    for (index_t sample = 0; sample < shape.batch; ++sample) {
      for (index_t frame = 0; frame < all[sample].frames; ++frame) {
        for (index_t position = 0; position < all[sample].positions; ++position) {
          const index_t row = all[sample].row(frame, position);
          if (row < rows) visit(sample, frame, position, row);
        }
      }
    }
  }

  /// Padding is NaN.
  void draw_nodes(operand& target, double low, double high) {
    numbers values(target.size(), NAN);
    each_node([&](index_t /*sample*/, index_t /*frame*/, index_t /*position*/, index_t row) {
      for (index_t col = 0; col < cols; ++col) values[row * cols + col] = random.between(low, high);
    });
    target.assign(values);
  }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    for (const sample_rows& each : samples()) {
      if (each.is_bad) return fo::fault::sequence_out_of_range;
    }
    return 0;
  }

 private:
  operand& lengths(const char* name) {
    const auto is_wide = [](double length) { return std::fabs(length) > INT32_MAX; };
    const bool needs_wide = std::any_of(shape.frames.begin(), shape.frames.end(), is_wide) ||
                            std::any_of(shape.labels.begin(), shape.labels.end(), is_wide);
    return input(name, role::free_vector, random.one_in(2) || needs_wide ? dtype::i64 : dtype::i32, {1, shape.batch});
  }

  static fo::length_vector view_of(const operand& given) {
    if (given.type == dtype::i64) return given.as_vector<std::int64_t>();
    return given.as_vector<std::int32_t>();
  }

  operand& frame_lengths_;
  operand& label_lengths_;
};

/// A variant that can also be made for given samples.
struct transducer_variant : variant {
  transducer_problem* (*construct_for)(const problem_spec&, const lattice_shape&);

  template <class Form, class Arch>
  static transducer_variant of(const char* op, const char* name) {
    using made = form_on_target<Form, Arch>;
    return {
        {op, text("%s, on %s", name, Arch::name),
         [](const problem_spec& spec) { return problem_pointer(new made(spec, lattice_shape::with_rows(spec.rows))); }},
        [](const problem_spec& spec, const lattice_shape& shape) -> transducer_problem* {
          return new made(spec, shape);
        }};
  }

  template <class Problem = transducer_problem, class Test>
  void with_samples(const problem_spec& spec, const lattice_shape& shape, Test test) const {
    INFO(description(spec), ", ", shape.description());
    const std::unique_ptr<transducer_problem> made(construct_for(spec, shape));
    made->draw_inputs();
    test(dynamic_cast<Problem&>(*made));
  }

  void check_samples(const problem_spec& spec, const lattice_shape& shape) const {
    with_samples(spec, shape, [](problem& made) { made.run_and_verify(); });
  }
};

}  // namespace fusedops_test
