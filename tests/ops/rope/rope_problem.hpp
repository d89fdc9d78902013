// One RoPE call on guarded tensors, and what it must give.
#pragma once

#include <fusedops/ops/rope/rope.hpp>
#include <optional>

#include "support/environment.hpp"
#include "support/heads_tensor.hpp"
#include "support/statuses.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

/// The compile-time side of a call. A `Table` of void stands for angles.
template <class Arch, class In, class Out, class Table, bool TwoAxes = false>
struct rope_form {
  using arch = Arch;
  using in = In;
  using out = Out;
  static constexpr bool has_angles = std::is_void_v<Table>;
  using table = std::conditional_t<has_angles, float, Table>;
  static constexpr index_t sections = TwoAxes ? 2 : 1;
};

struct rope_spec {
  fo::head_extents shape;
  index_t pairs = 0;       ///< of each section
  index_t positions = 0;   ///< the table's rows
  index_t key_heads = -1;  ///< negative for the call on one tensor
  arrangement layout = arrangement::dense;
  bool is_interleaved = false;
  bool is_backward = false;
  bool is_q_in_place = false;
  bool is_k_in_place = false;
  bool is_one_buffer = false;  ///< q and k are slices of a packed QKV
  index_t width = 1;           ///< of the image, with two axes
  numbers ids{};               ///< for one sample or for all
  dtype id_type = dtype::i32;
  numbers starts{};
  numbers first_positions{};
  std::optional<heads_placement> place{};  ///< for all tensors, instead of drawn ones
  std::uint64_t seed = 1;
};

template <class Form>
class rope_problem {
  using In = typename Form::in;
  using Out = typename Form::out;
  using Table = typename Form::table;

 public:
  const rope_spec spec;
  random_source random{spec.seed};
  heads_tensor qkv{"qkv", dtype_of<In>, with_heads(spec.is_one_buffer ? spec.shape.heads + 2 * key_heads() + 1 : 0),
                   place()};
  heads_tensor q = input("q", 0, spec.shape.heads);
  heads_tensor k = input("k", spec.shape.heads, key_heads());
  heads_tensor q_out = output("q_out", q, spec.is_q_in_place);
  heads_tensor k_out = output("k_out", k, spec.is_k_in_place);
  // With angles, the cosines' tensors hold them. With two axes, the first of each pair is for the rows.
  tensor cos[2] = {table(spec.positions), table(spec.width)};
  tensor sin[2] = {table(spec.positions), table(spec.width)};
  tensor ids{"ids", spec.id_type, id_shape(), {1, spec.shape.tokens + 3}};
  tensor starts{"starts", dtype::i32, {1, static_cast<index_t>(spec.starts.size())}};
  tensor first_positions{"first_positions", dtype::i32, {1, static_cast<index_t>(spec.first_positions.size())}};
  index_t width = spec.width;
  environment env;

  explicit rope_problem(rope_spec given) : spec(std::move(given)) {
    for (heads_tensor* each : {&qkv, &q, &k}) each->assign(random.many_between(each->size(), -4, 4));
    const double limit = Form::has_angles ? std::pow(10, random.between(0, 7)) : 1.25;
    for (tensor* each : {&cos[0], &cos[1], &sin[0], &sin[1]})
      each->assign(random.many_between(each->size(), -limit, limit));
    ids.assign(spec.ids);
    starts.assign(spec.starts);
    first_positions.assign(spec.first_positions);
  }

  [[nodiscard]] fo::status run() const {
    fo::rope_options options;
    options.interleaved = spec.is_interleaved;
    if (!spec.ids.empty() && spec.id_type == dtype::i32) options.positions = ids.as_matrix<std::int32_t>();
    if (!spec.ids.empty() && spec.id_type == dtype::i64) options.positions = ids.as_matrix<const std::int64_t>();
    if (!spec.starts.empty()) options.starts = starts.as_vector<std::int32_t>();
    if (!spec.first_positions.empty()) options.first_positions = first_positions.as_vector<std::int32_t>();
    if constexpr (Form::sections == 2) {
      return run(fo::rope_2d(table_view(0), table_view(1), width), options);
    } else {
      return run(table_view(0), options);
    }
  }

  void run_and_verify(std::uint32_t faults = 0) const {
    require_ok(run());
    verify(faults);
  }

  void verify(std::uint32_t faults = 0) const {
    q_out.expect(rotated(q.values(), q.shape));
    k_out.expect(rotated(k.values(), k.shape));
    env.expect_faults(faults);
    if (spec.is_one_buffer) {
      const index_t first = spec.shape.heads + key_heads();
      heads_tensor("v", qkv, first, qkv.shape.heads - first).expect(exactly(heads_from(qkv, first)));
    }
    if (!spec.is_q_in_place) q.expect(exactly(q.values()));
    if (!spec.is_k_in_place) k.expect(exactly(k.values()));
  }

  void expect_nothing_written() const {
    for (const heads_tensor* each : {&q, &k, &q_out, &k_out}) each->expect_unchanged();
    env.expect_unchanged();
  }

  [[nodiscard]] expectation rotated(const numbers& x, const fo::head_extents& shape) const {
    return rotated(x, shape, spec.is_backward ? -1 : 1);
  }

  [[nodiscard]] expectation rotated(const numbers& x, const fo::head_extents& shape, double direction) const {
    expectation y = exactly(x);
    for (index_t row = 0; row < shape.batch * shape.tokens; ++row) {
      const std::optional<double> position = position_of(row / shape.tokens, row % shape.tokens);
      for (index_t each = 0; position && each < Form::sections * spec.pairs; ++each) {
        const index_t section = each / spec.pairs;
        const index_t pair = each % spec.pairs;
        const auto [c, s] = rotation_at(*position, section, pair);
        for (index_t head = 0; head < shape.heads; ++head) {
          const index_t first = (row * shape.heads + head) * shape.size + 2 * section * spec.pairs;
          const index_t a = first + (spec.is_interleaved ? 2 * pair : pair);
          const index_t b = a + (spec.is_interleaved ? 1 : spec.pairs);
          y[a] = c * x[a] - s * (direction * x[b]);
          y[b] = c * x[b] + s * (direction * x[a]);
        }
      }
    }
    return y;
  }

 private:
  [[nodiscard]] index_t key_heads() const { return std::max<index_t>(spec.key_heads, 0); }

  [[nodiscard]] fo::head_extents with_heads(index_t heads) const {
    return {spec.shape.batch, spec.shape.tokens, heads, spec.shape.size};
  }

  [[nodiscard]] fo::extents id_shape() const {
    return {static_cast<index_t>(spec.ids.size()) / std::max<index_t>(spec.shape.tokens, 1), spec.shape.tokens};
  }

  heads_placement place() { return spec.place ? *spec.place : heads_placement::drawn(spec.layout, random); }

  heads_tensor input(const char* name, index_t first_head, index_t heads) {
    if (spec.is_one_buffer) return {name, qkv, first_head, heads};
    return {name, dtype_of<In>, with_heads(heads), heads > 0 ? place() : heads_placement{}};
  }

  heads_tensor output(const char* name, const heads_tensor& from, bool is_in_place) {
    if (is_in_place) return from;
    return {name, dtype_of<Out>, from.shape, from.shape.heads > 0 ? place() : heads_placement{}};
  }

  tensor table(index_t rows) {
    return {"table", dtype_of<Table>, {rows, spec.pairs}, {random.below(3), spec.pairs + random.below(3)}};
  }

  static numbers heads_from(const heads_tensor& whole, index_t first_head) {
    numbers values;
    for (index_t i = 0; i < whole.size(); ++i) {
      if (i / whole.shape.size % whole.shape.heads >= first_head) values.push_back(whole[i]);
    }
    return values;
  }

  [[nodiscard]] auto table_view(int axis) const {
    if constexpr (Form::has_angles) {
      return fo::rope_angles(cos[axis].template as_matrix<float>());
    } else {
      return fo::rope_cos_sin(cos[axis].template as_matrix<Table>(), sin[axis].template as_matrix<const Table>());
    }
  }

  template <class TableView>
  [[nodiscard]] fo::status run(const TableView& view, const fo::rope_options& options) const {
    const auto ctx = env.context<typename Form::arch>();
    const auto x = q.as_heads<In>();
    const auto y = q_out.as_heads<Out>();
    if (spec.key_heads < 0)
      return spec.is_backward ? fo::rope_backward(ctx, x, view, y, options) : fo::rope(ctx, x, view, y, options);
    const auto keys = k.as_heads<const In>();
    const auto keys_out = k_out.as_heads<Out>();
    return spec.is_backward ? fo::rope_backward(ctx, x, keys, view, y, keys_out, options)
                            : fo::rope(ctx, x, keys, view, y, keys_out, options);
  }

  /// None for padding, and -1 if the ends of the starts are bad.
  [[nodiscard]] std::optional<double> position_of(index_t sample, index_t token) const {
    if (!spec.ids.empty()) return ids[sample % ids.rows * ids.cols + token];
    auto index = static_cast<double>(token);
    index_t sequence = sample;
    if (!spec.starts.empty()) {
      const numbers& all = starts.values();
      if (all.front() != 0 || all.back() < 0 || all.back() > static_cast<double>(spec.shape.tokens)) return -1;
      if (index >= all.back()) return std::nullopt;
      while (index >= all[sequence + 1]) ++sequence;
      index -= all[sequence];
    }
    return spec.first_positions.empty() ? index : index + first_positions[sequence];
  }

  [[nodiscard]] std::pair<bounded, bounded> rotation_at(double position, index_t section, index_t pair) const {
    const index_t per_row = Form::sections == 2 ? spec.width : 1;
    if (position < 0 || position >= static_cast<double>(spec.positions * per_row)) return {NAN, NAN};
    const auto whole = static_cast<index_t>(position);
    const index_t entry = (section == 0 ? whole / per_row : whole % per_row) * spec.pairs + pair;
    const double first = cos[section][entry];
    if (!Form::has_angles) return {first, sin[section][entry]};
    const double promised = 0x1p-23 + std::fabs(first) * 0x1p-52;
    return {{std::cos(first), promised}, {std::sin(first), promised}};
  }
};

}  // namespace fusedops_test
