// Plans and launches the Hopper kernels.
#pragma once

#include "../../../../arch/call.hpp"
#include "backward.hpp"
#include "forward.hpp"
#include "one_gradient.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What the Hopper kernels need in the workspace. An earlier kernel of the call must zero the counters.
struct hopper_attention_scratch {
  std::uint32_t* counters = nullptr;  ///< of each kernel's drawn tiles, and then one for each patch of dq
  index_t counter_count = 0;
  float* dq_sums = nullptr;
};

#if defined(FUSEDOPS_BACKEND_CUDA)

/// Beyond it, dk and dv do not fit the registers together.
inline constexpr int most_joint_backward_size = 128;

template <int HeadSize, int ValueSize>
inline constexpr int hopper_backward_size = round_up(larger(HeadSize, ValueSize), panel_cols);

template <int Size, class Inputs>
index_t dq_patch_count(const Inputs& in) {
  return dq_patches::index<Size>(in, in.queries.samples(), 0, 0);
}

/// `in` needs only its shapes.
template <int HeadSize, int ValueSize, class Arch, class Inputs>
hopper_attention_scratch claim_hopper_scratch(const basic_context<Arch>& ctx, workspace_claims& claims,
                                              const Inputs& in, bool is_backward) {
  constexpr int size = hopper_backward_size<HeadSize, ValueSize>;
  const bool is_hopper = Arch::warpgroup_products && facts_of(ctx).generation == arch::sm90::generation;
  if (!is_hopper) return {};
  if (is_backward && size > most_joint_backward_size) return {claims.take<std::uint32_t>(3), 3};
  const index_t patches = is_backward ? dq_patch_count<size>(in) : 0;
  return {claims.take<std::uint32_t>(1 + patches), 1 + patches, claims.take<float>(patches * dq_patches::floats_each)};
}

template <class Arch, class Block>
void launch_resident(call<Arch>& op, const hopper_attention_kernel<Block>& kernel) {
  // Where there is no room to align in, there is none for static shared memory either, and so nothing to align.
  const int shared_bytes = smaller(box_alignment + Block::shared_bytes, arch::sm90::shared_bytes);
  op.launch({kernel.plan.schedule.blocks, hopper_attention_kernel<Block>::threads, shared_bytes}, kernel);
}

template <int HeadSize, int ValueSize, class Arch, class T, class Rules, class Before>
bool try_launch_on_hopper(call<Arch>& op, const attention_forward_problem<T, Rules>& work,
                          const hopper_attention_scratch& scratch, Before before) {
  using block = hopper_forward_block<attention_forward_problem<T, Rules>, round_up(HeadSize, panel_cols),
                                     round_up(ValueSize, panel_cols)>;
  const auto& in = work.in;
  const attention_schedule schedule =
      free_schedule<true>(in, scratch.counters, op.context().multiprocessors(), op.facts().cache_bytes);
  hopper_attention_kernel<block> kernel{{{}, {}, {}, {}, work, schedule}};
  auto& plan = kernel.plan;
  if (!has_code<Arch, decltype(kernel)>(op.facts()) || !plan.q.encode(in.q, owned_tokens) ||
      !plan.k.encode(in.k, block::step_keys) || !plan.v.encode(in.v, block::step_keys) ||
      !plan.out.encode(work.out, warp_tokens)) {
    return false;
  }
  before();
  launch_resident(op, kernel);
  return true;
}

template <class Arch, class Block, class T>
bool plan_one_gradient(hopper_attention_kernel<Block>& kernel, const call<Arch>& op, const heads_view<T>& result,
                       std::uint32_t* drawn) {
  auto& plan = kernel.plan;
  const auto& work = plan.work;
  const auto& in = work.in;
  const heads_view<const T>& scoring = Block::of_queries ? in.k : in.q;
  const heads_view<const T>& valuing = Block::of_queries ? in.v : work.dout;
  plan.schedule = free_schedule<Block::of_queries>(in, drawn, op.context().multiprocessors(), op.facts().cache_bytes);
  return has_code<Arch, hopper_attention_kernel<Block>>(op.facts()) &&
         plan.own_scoring.encode(Block::of_queries ? in.q : in.k, owned_tokens) &&
         plan.own_valuing.encode(Block::of_queries ? work.dout : in.v, owned_tokens) &&
         plan.summed.encode(Block::of_values ? valuing : scoring, Block::step_tokens) &&
         plan.passing.encode(Block::of_values ? scoring : valuing, Block::step_tokens) &&
         plan.result.encode(result, warp_tokens);
}

template <int Size, int ValueSize, class Problem, gradient_of Which>
using one_gradient_kernel = hopper_attention_kernel<
    one_gradient_block<Problem, round_up(Size, panel_cols), round_up(ValueSize, panel_cols), Which>>;

template <int HeadSize, int ValueSize, class Arch, class T, class Rules, class Before>
bool try_launch_on_hopper(call<Arch>& op, const attention_backward_problem<T, Rules>& work,
                          const hopper_attention_scratch& scratch, Before before) {
  using problem = attention_backward_problem<T, Rules>;
  constexpr int size = hopper_backward_size<HeadSize, ValueSize>;
  if constexpr (size > most_joint_backward_size) {
    one_gradient_kernel<HeadSize, ValueSize, problem, gradient_of::q> of_q{{{}, {}, {}, {}, {}, work, {}}};
    one_gradient_kernel<HeadSize, ValueSize, problem, gradient_of::k> of_k{{{}, {}, {}, {}, {}, work, {}}};
    one_gradient_kernel<HeadSize, ValueSize, problem, gradient_of::v> of_v{{{}, {}, {}, {}, {}, work, {}}};
    if (!plan_one_gradient(of_q, op, work.dq, scratch.counters) ||
        !plan_one_gradient(of_k, op, work.dk, scratch.counters + 1) ||
        !plan_one_gradient(of_v, op, work.dv, scratch.counters + 2)) {
      return false;
    }
    before();
    launch_resident(op, of_q);
    launch_resident(op, of_k);
    launch_resident(op, of_v);
    return true;
  } else {
    using block = hopper_backward_block<problem, size>;
    using rounding = round_dq_kernel<problem, size>;
    const auto& in = work.in;
    const dq_patches patches{scratch.dq_sums, scratch.counters + 1};
    const attention_schedule schedule =
        ordered_schedule(in, scratch.counters, op.context().multiprocessors(), block::step_queries);
    hopper_attention_kernel<block> kernel{{{}, {}, {}, {}, {}, {}, work, schedule, patches}};
    auto& plan = kernel.plan;
    if (!has_code<Arch, decltype(kernel)>(op.facts()) || !plan.q.encode(in.q, block::step_queries) ||
        !plan.dout.encode(work.dout, block::step_queries) || !plan.k.encode(in.k, owned_tokens) ||
        !plan.v.encode(in.v, owned_tokens) || !plan.dk.encode(work.dk, warp_tokens) ||
        !plan.dv.encode(work.dv, warp_tokens)) {
      return false;
    }
    before();
    launch_resident(op, kernel);
    const index_t count = dq_patch_count<size>(in);
    op.launch({count, rounding::max_threads}, rounding{work, patches, count});
    return true;
  }
}

#else

template <int HeadSize, int ValueSize, class Arch, class Inputs>
hopper_attention_scratch claim_hopper_scratch(const basic_context<Arch>& /*ctx*/, workspace_claims& /*claims*/,
                                              const Inputs& /*in*/, bool /*is_backward*/) {
  return {};
}

#endif

/// Calls `before()`, which launches what comes first, and then the Hopper kernels. False, with nothing done, where the
/// device, the code or the tensors do not allow them.
template <int HeadSize, int ValueSize, class Arch, class Problem, class Before>
bool try_attention_on_hopper([[maybe_unused]] call<Arch>& op, [[maybe_unused]] const Problem& work,
                             [[maybe_unused]] const hopper_attention_scratch& scratch, [[maybe_unused]] Before before) {
#if defined(FUSEDOPS_BACKEND_CUDA)
  if constexpr (Arch::warpgroup_products) {
    if (scratch.counter_count > 0 && work.in.is_aligned) {
      return try_launch_on_hopper<HeadSize, ValueSize>(op, work, scratch, before);
    }
  }
#endif
  return false;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
