// Which combinations of op, dtype, scaling mode and architecture exist.
#pragma once

#include "../arch/context.hpp"
#include "../device/output_needs.hpp"
#include "../scaling/modes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: the public tags derive from it.
namespace detail {

/// How much of a tensor an op sees at once, and so which scaling modes it can write.
enum class reach : std::uint8_t { no_scales, rows, tiles, tensor };

/// An op that needs no matrix instruction, and so runs on every target.
template <reach Reach>
struct portable_op {
  template <class Mode>
  static constexpr reach reach_for =
      Mode::has_tensor_amax ? reach::tensor : (Mode::rows > 1 ? reach::tiles : reach::rows);

  template <class T, class Scaling, class Arch>
  static constexpr bool supports =
      std::is_same_v<Scaling, unscaled>
          ? are_floating<storage_t<T>>
          : facts_of_mode<Scaling>::template holds<storage_t<T>> && reach_for<facts_of_mode<Scaling>> <= Reach;
};

/// An op on the matrix instructions. The type and mode are those of a factor.
struct matrix_op {
  template <class Mode>
  static constexpr bool has_float_scales = Mode::kind == mode_kind::delayed || Mode::kind == mode_kind::tensor ||
                                           Mode::kind == mode_kind::row || Mode::kind == mode_kind::block;

  template <class T, class Scaling, class Arch>
  static constexpr bool supports =
      std::is_same_v<Scaling, unscaled> ? is_one_of<storage_t<T>, f16, bf16> && Arch::matrix_instruction.m != 0
                                        : is_fp8<storage_t<T>> &&
                                              is_one_of<storage_t<T>, native_e4m3<Arch>, native_e5m2<Arch>> &&
                                              has_float_scales<facts_of_mode<Scaling>>;
};

struct unscaled_matrix_op {
  template <class T, class Scaling, class Arch>
  static constexpr bool supports = std::is_same_v<Scaling, unscaled> && matrix_op::supports<T, unscaled, Arch>;
};

}  // namespace detail

/// Names for the support query. Each stands for the op and its backward.
namespace op {
struct rms_norm : detail::portable_op<detail::reach::rows> {};
struct layer_norm : detail::portable_op<detail::reach::rows> {};
struct activate : detail::portable_op<detail::reach::tiles> {};
struct gated : detail::portable_op<detail::reach::tiles> {};
struct swiglu : gated {};
struct quantize : detail::portable_op<detail::reach::tensor> {};
struct dequantize : detail::portable_op<detail::reach::tensor> {};
struct amax : detail::portable_op<detail::reach::no_scales> {};
struct cross_entropy : detail::portable_op<detail::reach::no_scales> {};
struct embedding : detail::portable_op<detail::reach::no_scales> {};
struct moe_router : detail::portable_op<detail::reach::no_scales> {};
struct moe_permute : detail::portable_op<detail::reach::tensor> {};
struct moe_unpermute : detail::portable_op<detail::reach::tensor> {};
struct softmax : detail::portable_op<detail::reach::no_scales> {};
struct dropout : detail::portable_op<detail::reach::tiles> {};
struct rope : detail::portable_op<detail::reach::no_scales> {};
struct merge_attention : detail::portable_op<detail::reach::no_scales> {};
struct multi_tensor : detail::portable_op<detail::reach::no_scales> {};
struct optimizer : detail::portable_op<detail::reach::no_scales> {};
struct batch_norm : detail::portable_op<detail::reach::no_scales> {};
struct focal_loss : detail::portable_op<detail::reach::no_scales> {};
struct transducer_joint : detail::portable_op<detail::reach::no_scales> {};
struct transducer_loss : detail::portable_op<detail::reach::no_scales> {};
struct index_mul_2d : detail::portable_op<detail::reach::no_scales> {};
struct gemm : detail::matrix_op {};
struct grouped_gemm : detail::matrix_op {};
struct linear : detail::matrix_op {};
struct linear_cross_entropy : detail::unscaled_matrix_op {};
struct attention : detail::unscaled_matrix_op {};
}  // namespace op

/// Whether the op takes a tensor of `T` in this mode. A quantized one is the op's output, or else the input of
/// `dequantize` or a product's factor.
template <class Op, class T, class Scaling = unscaled, class Arch = arch::native>
inline constexpr bool is_supported = Op::template supports<T, Scaling, Arch>;

namespace FUSEDOPS_DETAIL {

// Use these in `if constexpr`, so that the assertion is the only error that the user reads.

template <class Op, class Arch, class... T>
constexpr bool require_support() {
  constexpr bool supported = (is_supported<Op, T, unscaled, Arch> && ...);
  static_assert(supported,
                "fusedops: this op does not support one of these dtypes. Plain tensors must be float, f16 or bf16, "
                "and a quantized one must be a non-const output; "
                "fusedops::is_supported<op, dtype, scaling mode, architecture> tells at compile time");
  return supported;
}

template <class Index>
constexpr bool require_index() {
  static_assert(is_index<Index>, "fusedops: labels and indices must be std::int32_t, std::int64_t or std::uint8_t");
  return is_index<Index>;
}

template <class Output>
FUSEDOPS_HOST_DEVICE constexpr bool require_one_read() {
  constexpr output_needs needs = needs_of<Output>();
  static_assert(!needs.any(output_needs::tensor_amax),
                "fusedops: tensor_scaled and nvfp4_scaled need the whole tensor's amax first, so they cannot be fused "
                "in one pass. Write a plain matrix, then call fusedops::quantize. Without hadamard, with_amax(y, amax) "
                "and with_known_amax(q, amax) save it a read");
  static_assert(needs.any(output_needs::tensor_amax) || !needs.two_reads(),
                "fusedops: row_scaled cannot be fused in one pass with a transposed output, a block of several rows "
                "or a bias gradient. Write a plain matrix, then call fusedops::quantize");
  return !needs.two_reads();
}

/// For ops that see one row at a time.
template <class Output>
FUSEDOPS_HOST_DEVICE constexpr bool require_row_output() {
  constexpr bool needs_tiles = needs_of<Output>().tiles();
  static_assert(!needs_tiles,
                "fusedops: this op sees one row at a time, so a transposed output, a block of several rows or a bias "
                "gradient cannot be fused into it. Write a plain matrix, then call fusedops::quantize");
  if constexpr (needs_tiles) {
    return false;
  } else {
    return require_one_read<Output>();
  }
}

template <class Output>
FUSEDOPS_HOST_DEVICE constexpr bool require_unscaled() {
  static_assert(
      needs_of<Output>().flags == 0,
      "fusedops: a quantized or transposed output, an amax or a bias gradient cannot be fused into this op. Write a "
      "plain matrix, then call fusedops::quantize");
  return needs_of<Output>().flags == 0;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
