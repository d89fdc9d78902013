// The checks and launches of quantize, and of its first read alone.
#pragma once

#include "../../support.hpp"
#include "measuring.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class X, class Q>
auto split_quantize(const Q& q, workspace_claims& claims) {
  constexpr std::uint32_t largest_bf16_bits = 0x7F7F0000U;
  const std::uint32_t cap = std::is_same_v<element_t<X>, bf16> ? largest_bf16_bits : largest_float_bits;
  return read_splitter<needs_of<Q>().two_reads()>{claims, cap}(as_output(q));
}

/// `reads` is from `split_quantize`, and its output has been declared with packs of `PackSize`.
template <class Width, bool Writes, int PackSize, class Arch, class Source, class Reads>
void launch_reads(call<Arch>& op, const Source& source, const Reads& reads) {
  using measure_type = decltype(reads.measure);
  if constexpr (std::is_same_v<measure_type, none_t>) {
    launch_map<Width>(op, source, reads.write);
  } else {
    // The policy must refuse before anything is written, and so only by the second read's packs.
    choose_aligned<Width>(op, source.shape().cols, PackSize);
    using measure_width = std::conditional_t<map_pack_size<Source, measure_type>() == PackSize, Width, any_width>;
    amax_clearer<Arch>{op}(reads.measure);
    launch_map<measure_width>(op, source, reads.measure);
    if constexpr (Writes) launch_map<Width>(op, reread_source<Source>{source}, reads.write);
  }
}

template <class Width, bool Writes, class Arch, class X, class Q>
status run_quantize(const basic_context<Arch>& ctx, const char* name, const X& x, const Q& q) {
  using source_type = input_source<input_t<X>>;
  constexpr int pack_size = map_pack_size<source_type, output_t<Q>>();
  const source_type source{as_input(x)};
  call op(ctx, name, pack_size);
  source.input.declare(op, "x");
  declare_output(op, "q", as_output(q), "x", source.shape());
  if (!op.ok()) return op.result();
  workspace_claims claims = op.claims();
  const auto reads = split_quantize<X>(q, claims);
  op.require(Writes || claims.needed() == 0, "q has a tensor_scaled tensor whose amax option is null");
  op.uses_workspace(claims.needed());

  launch_reads<Width, Writes, pack_size>(op, source, reads);
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
