// From the tokens to the experts' ranks: permute into the slots, quantizing on the way, and exchange.
#pragma once

#include "../../../ops/moe/detail/combine.hpp"
#include "../../../ops/moe/detail/spread.hpp"
#include "../../../scaling/quantized.hpp"
#include "rank_routes.hpp"
#include "row_notes.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The output at the experts, which is also the form in which rows travel.
template <class Output>
struct row_payload {
  static constexpr bool exists = false;
};

template <class T>
struct row_payload<matrix_view<T>> {
  static constexpr bool exists = true;
  using element = T;
  using scale = float;
  using packed = matrix_output<T>;

  matrix_view<T> rows;
  scale* scales = nullptr;
  scale_grid grid{};

  explicit row_payload(matrix_view<T> output) : rows(output) {}

  void declare(operands& call, const char* name) const { operand_access::indexes(call, name, rows); }
  [[nodiscard]] packed packed_in(matrix_view<T> slots, matrix_view<scale> /*slot_scales*/) const { return {slots}; }
};

template <class T, class Mode>
struct row_payload<quantized_view<T, Mode>> {
  static constexpr bool exists = is_fp8<T> && facts_of_mode<Mode>::has_blocks && facts_of_mode<Mode>::rows == 1;
  using element = T;
  using scale = typename Mode::scale_type;
  using packed = quantized_view<T, Mode>;

  packed tensor;
  matrix_view<T> rows = tensor.data;
  scale* scales = tensor.scales.data;
  scale_grid grid = tensor.grid;

  explicit row_payload(const packed& output) : tensor(output) {}

  void declare(operands& call, const char* name) const { tensor.declare(call, name); }
  [[nodiscard]] packed packed_in(matrix_view<T> slots, matrix_view<scale> slot_scales) const {
    return quantized<Mode>(slots, slot_scales, tensor.options);
  }
};

template <class Arch, class X, class Output>
constexpr bool require_payload() {
  constexpr bool exists = row_payload<Output>::exists;
  static_assert(exists,
                "fusedops: rows travel as a plain matrix, or as FP8 that is block_scaled<1, 128> or mx_scaled<1, 32>, "
                "with no wrapper. Other outputs can be fused into moe_permute afterwards");
  if constexpr (exists) {
    return require_support<op::moe_permute, Arch, X, written_t<Output>>();
  } else {
    return false;
  }
}

/// The weights of the tokens, and where they and the experts arrive.
struct outgoing_choices {
  matrix_view<const float> weights;
  row_choices received;
};

/// `Choices` is `outgoing_choices`, or `none_t` if only the rows travel.
template <class X, class Output, class Choices>
class trip_out {
  using payload = row_payload<Output>;
  using element = typename payload::element;
  using notes = row_notes<typename payload::scale>;
  using packing = spread_plan<X, typename payload::packed, /*Weighted=*/false>;
  static constexpr bool has_choices = !std::is_same_v<Choices, none_t>;
  static constexpr bool has_notes = has_choices || is_fp8<element>;

 public:
  trip_out(const plan_sizes& sizes, const Output& output, workspace_claims claims)
      : claims_(claims),
        output_(output),
        k_(has_choices && sizes.fit() ? sizes.k : 0),
        slots_(claim_dense_rows<element>(claims_, {sizes.most_slots(), output_.rows.cols})),
        slot_notes_(claims_, sizes.most_slots(), k_, output_.grid.blocks),
        arrivals_(claims_, output_.rows),
        arrived_notes_(claims_, output_.rows.rows, k_, output_.grid.blocks) {}

  [[nodiscard]] std::size_t workspace_bytes() const { return claims_.needed(); }

  template <class Width, class Arch, class Communicator>
  static status run(const basic_context<Arch>& ctx, const Communicator& ranks, const moe_names& names,
                    matrix_view<const X> x, const moe_plan& plan, const Output& output, const Choices& choices) {
    const rank_routes routes(plan, ranks.size());
    const payload received(output);
    rank_call op(ctx, ranks, names.op, packing::pack_size);
    routes.declare_read(op, op.rank());
    operand_access::gathers(op, names.tokens, x);
    routes.require_tokens(op, names.tokens, shape_of(x), x.cols);
    routes.require_received(op, names.permuted, shape_of(received.rows), x.cols);
    received.declare(op, names.permuted);
    if constexpr (has_choices) declare_choices(op, routes, choices);
    std::uint32_t* fault_word = op.uses_fault_word();
    if (!op.ok()) return op.result();
    const trip_out trip(routes.sizes, output, op.claims());
    op.uses_workspace(trip.workspace_bytes());
    if (!op.ready()) return op.result();

    trip.pack<Width>(op, x, routes.row_map(fault_word), routes.tables(), choices);
    routes.exchange(op, heading::to_experts, {trip.slots_.data, trip.arrivals_.data(), trip.arrivals_.row_bytes()},
                    {trip.slot_notes_.data(), trip.arrived_notes_.data(), trip.slot_notes_.row_bytes()});
    trip.unpack(op, routes.sizes, choices);
    return op.result();
  }

 private:
  static void declare_choices(call_checks& op, const rank_routes& routes, const outgoing_choices& choices) {
    routes.require_tokens(op, "weights", shape_of(choices.weights), routes.sizes.k);
    routes.require_received(op, "experts_r", shape_of(choices.received.experts), routes.sizes.k);
    routes.require_received(op, "weights_r", shape_of(choices.received.weights), routes.sizes.k);
    operand_access::indexes(op, "weights", choices.weights);
    operand_access::indexes(op, "experts_r", choices.received.experts);
    operand_access::indexes(op, "weights_r", choices.received.weights);
  }

  template <class Width, class Arch>
  void pack(call<Arch>& op, matrix_view<const X> x, const map_reader& map, [[maybe_unused]] const plan_tables& tables,
            [[maybe_unused]] const Choices& choices) const {
    auto used = slots_;
    auto used_scales = slot_notes_.scales;
    used.rows = used_scales.rows = map.choices.size;
    // First, because the width policy may still refuse the call.
    packing(output_.packed_in(used, used_scales), workspace_claims()).template launch<Width>(op, x, map);
    if constexpr (has_choices) {
      launch_for_entries(op, used.rows * k_,
                         write_notes_kernel{map, tables, choices.weights, divisor(static_cast<std::uint32_t>(k_)),
                                            slot_notes_.choices});
    }
  }

  template <class Arch>
  void unpack(call<Arch>& op, [[maybe_unused]] const plan_sizes& sizes, [[maybe_unused]] const Choices& choices) const {
    arrivals_.after_receiving(op);
    if constexpr (has_notes) {
      read_notes_kernel<typename payload::scale> kernel{arrived_notes_, sizes.experts / sizes.ranks, {}, output_.scales,
                                                        output_.grid,   op.context().fault_word()};
      if constexpr (has_choices) kernel.choices = choices.received;
      launch_for_entries(op, output_.rows.rows * kernel.entries_in_row(), kernel);
    }
  }

  workspace_claims claims_;
  payload output_;
  index_t k_;
  matrix_view<element> slots_;
  notes slot_notes_;
  dense_rows<element> arrivals_;
  notes arrived_notes_;
};

template <class Choices, class Arch, class X, class Output>
std::size_t trip_out_bytes(const moe_plan& plan, int ranks, const Output& output) {
  if constexpr (require_payload<Arch, X, Output>()) {
    return trip_out<std::remove_const_t<X>, Output, Choices>(rank_routes(plan, ranks).sizes, output, workspace_claims())
        .workspace_bytes();
  } else {
    return 0;
  }
}

template <class Width, class Arch, class Communicator, class X, class Output, class Choices>
status run_trip_out(const basic_context<Arch>& ctx, const Communicator& ranks, const moe_names& names, matrix_view<X> x,
                    const moe_plan& plan, const Output& output, const Choices& choices) {
  if constexpr (require_payload<Arch, X, Output>()) {
    using trip = trip_out<std::remove_const_t<X>, Output, Choices>;
    return trip::template run<Width>(ctx, ranks, names, x, plan, output, choices);
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
