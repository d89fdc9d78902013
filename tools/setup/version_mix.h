// Included first by the assembled HIP toolchain, whose ROCm 6 headers are older than its compiler.
#pragma once

// Newer compilers no longer define it.
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif

// rocPRIM 6 does not know gfx950 by name.
#if defined(__gfx950__)
#define __gfx9_4_generic__ 1
#endif
