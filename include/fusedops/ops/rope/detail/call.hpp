// Checks a RoPE call, and picks its kernel.
#pragma once

#include "../../support.hpp"
#include "kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Slots and channels then fit an int.
inline constexpr index_t most_rope_token_elements = index_t{1} << 29;

template <class T>
index_t offset_bits_of(const heads_view<T>& view) {
  const head_strides used = used_strides(view.shape, view.strides);
  return static_cast<index_t>(address_of(view.data) / sizeof(T)) | used.batch | used.token | used.head;
}

template <class In, class Out>
struct rope_operand {
  const char* name;
  heads_view<const In> x;
  const char* output_name;
  heads_view<Out> y;

  /// Returns whether it is rotated in place, or has nothing to rotate.
  bool declare(call_checks& op) const {
    op.same_heads(output_name, y.shape, x.shape, "like ", name);
    const bool in_place = is_in_place(op, output_name, y, name, x);
    operand_access::uses(op, name, x, in_place);
    operand_access::uses(op, output_name, y, in_place);
    op.require(static_cast<double>(x.shape.heads) * static_cast<double>(x.shape.size) <= most_rope_token_elements,
               "%s has %lld heads of %lld channels, and a token may have at most 2^29 elements", name, x.shape.heads,
               x.shape.size);
    return in_place || is_empty(x.shape);
  }

  /// Has every bit that the address of some head has, counted in elements.
  [[nodiscard]] index_t offset_bits() const { return is_empty(x.shape) ? 0 : offset_bits_of(x) | offset_bits_of(y); }

  [[nodiscard]] rope_tensor<In, Out> in_groups_of(int most_heads) const {
    const auto heads = static_cast<int>(x.shape.heads);
    const int groups = ceil_div(heads, most_heads);
    const int group_heads = ceil_div(heads, larger(groups, 1));
    return {with_used_strides(x), with_used_strides(y), groups, heads - groups * (group_heads - 1), group_heads};
  }
};

template <class In, class Out, class Table>
struct rope_job {
  rope_operand<In, Out> q, k;
  Table table;
  position_finder positions;
  bool is_backward;
  bool is_interleaved;
  int pairs;
  int written_channels;

  /// Narrow packs are common, because a pack must divide half the rotary width: 36 channels in a head of 72.
  template <int Size, class Arch>
  void launch_widest(call<Arch>& op, index_t offset_bits, std::uint32_t* fault_word) const {
    constexpr int heads = smaller(2 * pack_size_for<In, Out>() / Size, 8);  // 64 bytes in flight
    if constexpr (Size > 1) {
      if (offset_bits % Size != 0) return launch_widest<Size / 2>(op, offset_bits, fault_word);
    }
    launch<Size, heads>(op, fault_word);
  }

  template <int Size, int Heads, class Arch>
  void launch(call<Arch>& op, std::uint32_t* fault_word) const {
    using kernel = rope_kernel<In, Out, Table, Size, Heads>;
    const rope_tensor<In, Out> queries = q.in_groups_of(Heads);
    const rope_tensor<In, Out> keys = k.in_groups_of(Heads);
    const typename kernel::columns_type columns{pairs, written_channels, is_interleaved};
    const token_rows rows(q.x.shape);
    const auto tiling = rope_tiling::of(columns.count(), queries.groups + keys.groups, kernel::max_threads);
    const int threads = round_up(tiling.block_tokens * tiling.block_slots, op.facts().wave_size);
    for_each_grid(op, {rows.count(), tiling.token_slots}, tiling.block_tokens, tiling.block_slots,
                  [&](index_t blocks, const tile_grid& grid) {
                    const kernel work{queries,    keys,    table, positions, is_backward ? -1.0F : 1.0F,
                                      fault_word, columns, rows,  tiling,    grid};
                    op.launch({blocks, threads, work.shared_bytes()}, work);
                  });
  }
};

template <class Arch, class In, class Out, class Table>
status run_rope(const basic_context<Arch>& ctx, bool is_backward, const rope_operand<In, Out>& q,
                const rope_operand<In, Out>& k, const Table& table, const rope_options& options) {
  using rules = table_rules<Table>;
  call op(ctx, is_backward ? "rope_backward" : "rope", 1);
  const head_extents& shape = q.x.shape;
  const bool is_q_in_place = q.declare(op);
  const bool is_k_in_place = k.declare(op);
  op.require(k.x.shape.batch == shape.batch && k.x.shape.tokens == shape.tokens && k.x.shape.size == shape.size,
             "%s has %lld samples, %lld tokens and %lld channels, %s has %lld, %lld and %lld", k.name, k.x.shape.batch,
             k.x.shape.tokens, k.x.shape.size, q.name, shape.batch, shape.tokens, shape.size);
  rules::declare(op, table);
  if (!op.ok()) return op.result();

  const extents table_shape = rules::shape(table);
  op.require(table_shape.cols <= shape.size / (2 * rules::sections),
             "the table has %lld columns, and each rotates %d channels, but the heads of %s have %lld",
             table_shape.cols, 2 * rules::sections, q.name, shape.size);
  const position_finder positions(op, options, q.name, shape, table_shape.rows);
  std::uint32_t* fault_word = op.uses_fault_word();
  if (!op.ready() || (is_empty(shape) && is_empty(k.x.shape))) return op.result();

  const auto pairs = static_cast<int>(table_shape.cols);
  const bool keeps_the_rest = std::is_same_v<In, Out> && is_q_in_place && is_k_in_place;
  const int written = keeps_the_rest ? 2 * rules::sections * pairs : static_cast<int>(shape.size);
  if (written == 0) return op.result();
  const rope_job<In, Out, Table> job{q, k, table, positions, is_backward, options.interleaved, pairs, written};
  job.template launch_widest<pack_size_for<In, Out>()>(op, q.offset_bits() | k.offset_bits() | pairs | written,
                                                       fault_word);
  return op.result();
}

template <class Arch, class In, class Out, class Table>
constexpr bool require_rope_support() {
  using element = typename table_rules<Table>::element;
  static_assert(!std::is_void_v<element>, "fusedops: RoPE's table comes from rope_angles, rope_cos_sin or rope_2d");
  if constexpr (std::is_void_v<element> || !require_writable<Out>()) {
    return false;
  } else {
    return require_support<op::rope, Arch, In, Out, element>();
  }
}

template <class Arch, class Q, class K, class Table, class Out>
status rope_both(const basic_context<Arch>& ctx, bool is_backward, const heads_view<Q>& q, const heads_view<K>& k,
                 const Table& table, const heads_view<Out>& q_out, const heads_view<Out>& k_out,
                 const rope_options& options) {
  using operand = rope_operand<std::remove_const_t<Q>, Out>;
  constexpr bool is_one_type = std::is_same_v<const Q, const K>;
  static_assert(is_one_type, "fusedops: RoPE takes q and k of one dtype. Rotate them in two calls");
  if constexpr (is_one_type && require_rope_support<Arch, Q, Out, Table>()) {
    return run_rope(ctx, is_backward, operand{is_backward ? "dq_out" : "q", q, is_backward ? "dq" : "q_out", q_out},
                    operand{is_backward ? "dk_out" : "k", k, is_backward ? "dk" : "k_out", k_out}, table, options);
  } else {
    return {};
  }
}

/// One tensor is Q, beside a K without heads.
template <class Arch, class X, class Table, class Y>
status rope_one(const basic_context<Arch>& ctx, bool is_backward, const heads_view<X>& x, const Table& table,
                const heads_view<Y>& y, const rope_options& options) {
  if constexpr (require_rope_support<Arch, X, Y, Table>()) {
    using operand = rope_operand<std::remove_const_t<X>, Y>;
    const head_extents no_heads{x.shape.batch, x.shape.tokens, 0, x.shape.size};
    return run_rope(ctx, is_backward, operand{is_backward ? "dy" : "x", x, is_backward ? "dx" : "y", y},
                    operand{"k", {nullptr, no_heads, {}}, "k_out", {nullptr, no_heads, {}}}, table, options);
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
