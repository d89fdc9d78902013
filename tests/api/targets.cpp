// The context, the architectures, and what each supports.
#include <string_view>

#include <fusedops/arch/context.hpp>
#include <fusedops/ops/support.hpp>
#include <fusedops/scaling/quantized.hpp>

#include "pins.hpp"

namespace api::targets {

static_assert(is<fo::basic_context<fo::arch::native>, fo::context> && std::is_copy_assignable_v<fo::context>);

inline void members(fo::stream_t stream, void* memory, std::size_t bytes, std::uint32_t* word) {
  fo::basic_context<fo::arch::native> ctx{stream};
  static_assert(is<fo::arch::native, fo::context::arch_type>);
  ctx = fo::context();
  ctx.set_workspace(memory, bytes);
  ctx.set_fault_word(word);
  ctx.set_multiprocessor_cap(100);
  const fo::context& fixed = ctx;
  has_type<fo::stream_t>(fixed.stream());
  has_type<int>(fixed.device());
  has_type<int>(fixed.wave_size());
  has_type<int>(fixed.multiprocessors());
  has_type<void*>(fixed.workspace());
  has_type<std::size_t>(fixed.workspace_bytes());
  has_type<std::uint32_t*>(fixed.fault_word());
}

static_assert(count_from_zero({fo::arch::fp8_family::none, fo::arch::fp8_family::ocp, fo::arch::fp8_family::fnuz}));

using family = fo::arch::fp8_family;
template <class Arch>
constexpr bool has(std::string_view name, int wave, int shared_kib, family fp8, int n, int k, bool async, int cluster) {
  constexpr auto instruction = Arch::matrix_instruction;
  return Arch::name == name && Arch::wave_size == wave && Arch::shared_bytes == shared_kib * 1024 && Arch::fp8 == fp8 &&
         instruction.m == (n == 0 ? 0 : 16) && instruction.n == n && instruction.k == k && Arch::async_copy == async &&
         Arch::cluster_blocks == cluster;
}
static_assert(has<fo::arch::sm75>("sm_75", 32, 64, family::none, 0, 0, false, 1));
static_assert(has<fo::arch::sm80>("sm_80", 32, 163, family::none, 8, 16, true, 1));
static_assert(has<fo::arch::sm89>("sm_89", 32, 99, family::ocp, 8, 16, true, 1));
static_assert(has<fo::arch::sm90>("sm_90", 32, 227, family::ocp, 8, 16, true, 8));
static_assert(has<fo::arch::sm100>("sm_100", 32, 227, family::ocp, 8, 16, true, 8));
static_assert(has<fo::arch::sm120>("sm_120", 32, 99, family::ocp, 8, 16, true, 8));
static_assert(has<fo::arch::gfx90a>("gfx90a", 64, 64, family::none, 16, 16, false, 1));
static_assert(has<fo::arch::gfx942>("gfx942", 64, 64, family::fnuz, 16, 16, false, 1));
static_assert(has<fo::arch::gfx950>("gfx950", 64, 160, family::ocp, 16, 32, false, 1));
static_assert(has<fo::arch::gfx1100>("gfx1100", 32, 64, family::none, 0, 0, false, 1));
static_assert(has<fo::arch::host<fo::arch::sm90>>("sm_90", 32, 227, family::ocp, 8, 16, true, 1));

#if defined(FUSEDOPS_HOST) && defined(FUSEDOPS_HOST_TARGET)
static_assert(is<fo::arch::host<fo::arch::FUSEDOPS_HOST_TARGET>, fo::arch::native>);
#endif

static_assert(is<fo::e4m3, fo::native_e4m3<fo::arch::sm90>> && is<fo::e5m2, fo::native_e5m2<fo::arch::gfx950>>);
static_assert(is<fo::e4m3_fnuz, fo::native_e4m3<fo::arch::gfx942>> && is<void, fo::native_e5m2<fo::arch::sm80>>);

// Support may grow, so only what is supported is held.
template <class... Op>
constexpr bool take_16_bits = ((fo::is_supported<Op, fo::bf16> && fo::is_supported<Op, fo::f16, fo::unscaled>) && ...);
template <class... Op>
constexpr bool take_all_floats = take_16_bits<Op...> && (fo::is_supported<Op, float> && ...);
template <class... Op>
constexpr bool take_fp8 = (fo::is_supported<Op, fo::e4m3, fo::block_scaled<1, 128>, fo::arch::sm90> && ...);

static_assert(take_all_floats<fo::op::rms_norm, fo::op::layer_norm, fo::op::activate, fo::op::gated, fo::op::swiglu,
                              fo::op::quantize, fo::op::dequantize, fo::op::amax, fo::op::cross_entropy,
                              fo::op::focal_loss, fo::op::embedding, fo::op::index_mul_2d, fo::op::batch_norm,
                              fo::op::transducer_joint, fo::op::transducer_loss, fo::op::moe_router,
                              fo::op::moe_permute, fo::op::moe_unpermute, fo::op::merge_attention, fo::op::softmax,
                              fo::op::rope, fo::op::dropout, fo::op::optimizer, fo::op::multi_tensor>);
static_assert(
    take_16_bits<fo::op::gemm, fo::op::grouped_gemm, fo::op::linear, fo::op::linear_cross_entropy, fo::op::attention>);
static_assert(take_fp8<fo::op::rms_norm, fo::op::swiglu, fo::op::quantize, fo::op::moe_permute, fo::op::linear>);

}  // namespace api::targets
