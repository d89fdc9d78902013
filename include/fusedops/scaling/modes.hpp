// Scaling modes: tags that say how a tensor's stored values relate to the real ones. docs/scaling.md defines them.
#pragma once

#include "../arch/traits.hpp"
#include "../core/narrow_formats.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct delayed_scaling_options {
  const float* multiplier = nullptr;  ///< on the device; values are multiplied by it, and the scale is its inverse
  float* amax = nullptr;              ///< on the device; raised to the tensor's amax, if given
};

struct tensor_scaling_options {
  bool power_of_two = false;
  float min_amax = 0;     ///< the least amax
  float* amax = nullptr;  ///< on the device; gets the tensor's amax, if given
};

struct row_scaling_options {
  bool power_of_two = false;
  float min_amax = 0;
};

struct block_scaling_options {
  bool power_of_two = true;
  float min_amax = 0;
};

/// How an MX block's amax becomes its power of two.
enum class e8m0_rule : std::uint8_t {
  round_up,  ///< never clips
  floor,     ///< the OCP specification's
  nearest,   ///< as `floor`, of the amax rounded to the element's precision
};

struct mx_scaling_options {
  e8m0_rule rule = e8m0_rule::round_up;
};

struct nvfp4_scaling_options {
  float* amax = nullptr;  ///< on the device; the tensor's amax, which is part of the stored tensor
  bool hadamard = false;  ///< rotate each 16 values along a row first
};

/// The stored values are the real ones. Every plain view has this mode.
struct unscaled {};

/// One scale, from the amaxes of earlier steps.
struct delayed_scaled {
  using scale_type = float;
  using options = delayed_scaling_options;
};

/// One scale, from the tensor's own amax.
struct tensor_scaled {
  using scale_type = float;
  using options = tensor_scaling_options;
};

struct row_scaled {
  using scale_type = float;
  using options = row_scaling_options;
};

template <int Rows, int Cols>
struct block_scaled {
  using scale_type = float;
  using options = block_scaling_options;
};

/// MXFP8 or MXFP4, by the element type.
template <int Rows = 1, int Cols = 32>
struct mx_scaled {
  using scale_type = e8m0;
  using options = mx_scaling_options;
};

template <int Rows = 1, int Cols = 16>
struct nvfp4_scaled {
  using scale_type = e4m3;
  using options = nvfp4_scaling_options;
};

// Not hidden: quantized tensors have them.
namespace detail {

enum class mode_kind : std::uint8_t { invalid, delayed, tensor, row, block, mx, nvfp4 };

/// A block is `Rows` by `Cols`, and 0 stands for all of them.
template <mode_kind Kind, int Rows, int Cols, bool Exists = true>
struct mode_facts {
  static constexpr mode_kind kind = Exists ? Kind : mode_kind::invalid;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr bool has_blocks = Cols != 0;
  static constexpr bool has_tensor_amax = Kind == mode_kind::tensor || Kind == mode_kind::nvfp4;
  static constexpr bool runs_down = Cols == 1;  ///< a line of scales belongs to a column
  /// One-byte scales of a square block are repeated for each of its rows, where matrix instructions expect them.
  static constexpr int line_rows = Kind == mode_kind::block || Rows == 0 ? Rows : 1;

  template <class T>
  static constexpr bool holds = (is_fp8<T> && kind != mode_kind::invalid && kind != mode_kind::nvfp4) ||
                                (is_one_of<T, e2m1> && (kind == mode_kind::mx || kind == mode_kind::nvfp4));
};

template <class Mode>
struct facts_of_mode : mode_facts<mode_kind::invalid, 0, 0> {};
template <>
struct facts_of_mode<delayed_scaled> : mode_facts<mode_kind::delayed, 0, 0> {};
template <>
struct facts_of_mode<tensor_scaled> : mode_facts<mode_kind::tensor, 0, 0> {};
template <>
struct facts_of_mode<row_scaled> : mode_facts<mode_kind::row, 1, 0> {};
template <int Rows, int Cols>
struct facts_of_mode<block_scaled<Rows, Cols>>
    : mode_facts<mode_kind::block, Rows, Cols, (Rows == 1 || Rows == 128) && Cols == 128> {};
template <int Rows, int Cols>
struct facts_of_mode<mx_scaled<Rows, Cols>>
    : mode_facts<mode_kind::mx, Rows, Cols, (Rows == 1 && Cols == 32) || (Rows == 32 && (Cols == 1 || Cols == 32))> {};
template <int Rows, int Cols>
struct facts_of_mode<nvfp4_scaled<Rows, Cols>>
    : mode_facts<mode_kind::nvfp4, Rows, Cols, (Rows == 1 || Rows == 16) && Cols == 16> {};

template <class Arch, class Ocp, class Fnuz>
using native_fp8 = std::conditional_t<Arch::fp8 == arch::fp8_family::ocp, Ocp,
                                      std::conditional_t<Arch::fp8 == arch::fp8_family::fnuz, Fnuz, void>>;

}  // namespace detail

/// The form that the target's matrix instructions take, or `void` if they take none.
template <class Arch>
using native_e4m3 = detail::native_fp8<Arch, e4m3, e4m3_fnuz>;
template <class Arch>
using native_e5m2 = detail::native_fp8<Arch, e5m2, e5m2_fnuz>;

FUSEDOPS_END_NAMESPACE
