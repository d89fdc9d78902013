// The files in this folder instantiate every op, to be compiled for every target but never run. Their dtypes and
// fusions are spread over the calls, with the forms that need the most registers among them. Those under matrix/ and
// fp8/ are left out for targets without such matrix instructions.
#pragma once

#include <cstdint>
#include <fusedops/arch/context.hpp>

namespace fo = fusedops;

/// A kernel's symbol holds its architecture type, so a type per call tells which call compiled which kernels.
template <class Name, class Arch>
struct named : Arch {};

/// The end of `Name` tells target_test.py what to expect:
///   _single     exactly one kernel
///   _composite  more kernels than usual, because it is several ops in one
///   _reduces    no wide stores, because the output is a few numbers
#if defined(FUSEDOPS_HOST)
template <class Name, class Arch = fo::arch::native>
using context = fo::basic_context<fo::arch::host<named<Name, Arch>>>;
#else
template <class Name, class Arch = fo::arch::native>
using context = fo::basic_context<named<Name, Arch>>;
#endif

template <class T>
using matrix = fo::matrix_view<T>;
template <class T>
using vector = fo::vector_view<T>;

using fo::bf16;
using fo::f16;
