// The namespace and the function annotations that every layer uses.
#pragma once

#include "version.hpp"

// A framework that vendors the library can give its copy another name.
#ifndef FUSEDOPS_NAMESPACE
#define FUSEDOPS_NAMESPACE fusedops
#else
#undef FUSEDOPS_PRECOMPILED  // the precompiled ops have the usual name
#endif

// Views and dtypes are used inside kernels, so their annotations must be known before any vendor header is.
#if defined(FUSEDOPS_HOST)
#define FUSEDOPS_BACKEND host
#elif defined(__HIP__)
#define FUSEDOPS_BACKEND hip
#define FUSEDOPS_BACKEND_HIP 1
#elif defined(__CUDACC__)
#define FUSEDOPS_BACKEND cuda
#define FUSEDOPS_BACKEND_CUDA 1
#else
#define FUSEDOPS_BACKEND none
#endif

#if defined(FUSEDOPS_BACKEND_HIP) || defined(FUSEDOPS_BACKEND_CUDA)
#define FUSEDOPS_DEVICE __attribute__((device)) __attribute__((always_inline)) inline
#define FUSEDOPS_HOST_DEVICE __attribute__((host)) __attribute__((device)) __attribute__((always_inline)) inline
#else
#define FUSEDOPS_DEVICE inline
#define FUSEDOPS_HOST_DEVICE inline
#endif

// Keeps the dynamic linker from merging one shared library's kernels and caches with another's.
#if defined(__GNUC__)
#define FUSEDOPS_HIDDEN __attribute__((visibility("hidden")))
#define FUSEDOPS_DETAIL [[gnu::visibility("hidden")]] detail
#define FUSEDOPS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define FUSEDOPS_HIDDEN
#define FUSEDOPS_DETAIL detail
#define FUSEDOPS_PRINTF(format_index)
#endif

#define FUSEDOPS_PASTE_ABI(major, minor, patch, backend) v##major##_##minor##_##patch##_##backend
#define FUSEDOPS_EXPAND_ABI(major, minor, patch, backend) FUSEDOPS_PASTE_ABI(major, minor, patch, backend)
#define FUSEDOPS_ABI \
  FUSEDOPS_EXPAND_ABI(FUSEDOPS_VERSION_MAJOR, FUSEDOPS_VERSION_MINOR, FUSEDOPS_VERSION_PATCH, FUSEDOPS_BACKEND)

// nvcc warns of a hidden function whose template arguments come from a user's anonymous namespace.
#if defined(__NVCC__)
#define FUSEDOPS_PUSH_WARNINGS _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1407")
#define FUSEDOPS_POP_WARNINGS _Pragma("nv_diagnostic pop")
#else
#define FUSEDOPS_PUSH_WARNINGS
#define FUSEDOPS_POP_WARNINGS
#endif

#define FUSEDOPS_BEGIN_NAMESPACE \
  FUSEDOPS_PUSH_WARNINGS         \
  namespace FUSEDOPS_NAMESPACE { \
  inline namespace FUSEDOPS_ABI {
#define FUSEDOPS_END_NAMESPACE \
  }                            \
  }                            \
  FUSEDOPS_POP_WARNINGS
