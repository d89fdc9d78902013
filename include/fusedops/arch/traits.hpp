// What each target offers. Plain data: every back end can name every target.
#pragma once

#include "../core/integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace arch {

enum class vendor : std::uint8_t { nvidia, amd };
enum class fp8_family : std::uint8_t { none, ocp, fnuz };

/// The 16-bit matrix instruction of one wave: [m, k] times [k, n]. All zero where the library uses none.
struct matrix_shape {
  int m, n, k;
};

struct sm75 {
  static constexpr const char* name = "sm_75";
  static constexpr vendor made_by = vendor::nvidia;
  static constexpr int generation = 75;  ///< 10 * major + minor, as the vendor's runtime reports them
  static constexpr int wave_size = 32;
  static constexpr int shared_bytes = 64 * 1024;  ///< the most that one block can have
  static constexpr fp8_family fp8 = fp8_family::none;
  static constexpr matrix_shape matrix_instruction{0, 0, 0};
  static constexpr bool async_copy = false;
  static constexpr int cluster_blocks = 1;
  static constexpr bool warpgroup_products = false;  ///< `wgmma`, where the file is compiled for sm_90a
};

struct sm80 : sm75 {
  static constexpr const char* name = "sm_80";
  static constexpr int generation = 80;
  static constexpr int shared_bytes = 163 * 1024;
  static constexpr matrix_shape matrix_instruction{16, 8, 16};
  static constexpr bool async_copy = true;
};

struct sm89 : sm80 {
  static constexpr const char* name = "sm_89";
  static constexpr int generation = 89;
  static constexpr int shared_bytes = 99 * 1024;
  static constexpr fp8_family fp8 = fp8_family::ocp;
};

struct sm90 : sm89 {
  static constexpr const char* name = "sm_90";
  static constexpr int generation = 90;
  static constexpr int shared_bytes = 227 * 1024;
  static constexpr int cluster_blocks = 8;
  static constexpr bool warpgroup_products = true;
};

struct sm100 : sm90 {
  static constexpr const char* name = "sm_100";
  static constexpr int generation = 100;
  static constexpr bool warpgroup_products = false;
};

struct sm120 : sm100 {
  static constexpr const char* name = "sm_120";
  static constexpr int generation = 120;
  static constexpr int shared_bytes = 99 * 1024;
};

struct gfx90a {
  static constexpr const char* name = "gfx90a";
  static constexpr vendor made_by = vendor::amd;
  static constexpr int generation = 90;
  static constexpr int wave_size = 64;
  static constexpr int shared_bytes = 64 * 1024;
  static constexpr fp8_family fp8 = fp8_family::none;
  static constexpr matrix_shape matrix_instruction{16, 16, 16};
  static constexpr bool async_copy = false;
  static constexpr int cluster_blocks = 1;
  static constexpr bool warpgroup_products = false;
};

struct gfx942 : gfx90a {
  static constexpr const char* name = "gfx942";
  static constexpr int generation = 94;
  static constexpr fp8_family fp8 = fp8_family::fnuz;
};

struct gfx950 : gfx90a {
  static constexpr const char* name = "gfx950";
  static constexpr int generation = 95;
  static constexpr int shared_bytes = 160 * 1024;
  static constexpr fp8_family fp8 = fp8_family::ocp;
  static constexpr matrix_shape matrix_instruction{16, 16, 32};
};

struct gfx1100 : gfx90a {
  static constexpr const char* name = "gfx1100";
  static constexpr int generation = 110;
  static constexpr int wave_size = 32;
  static constexpr matrix_shape matrix_instruction{0, 0, 0};
};

/// Runs kernels on the CPU, with the wave size and limits of `Target`. Needs FUSEDOPS_HOST.
template <class Target>
struct host : Target {
  static constexpr int cluster_blocks = 1;
  static constexpr bool warpgroup_products = false;
};

}  // namespace arch

// Not hidden: `context` is an instantiation over these types.
namespace detail {

/// Marks the traits of a whole build. They promise what all of its targets have, and do not limit a better device.
struct target_set {};

template <class Arch>
inline constexpr bool is_emulated = false;
template <class Target>
inline constexpr bool is_emulated<arch::host<Target>> = true;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
