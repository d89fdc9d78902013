// What the samples of all pages take for granted. samples_test.py says how the files here are used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <fusedops/arch/context.hpp>
#include <fusedops/core/heads.hpp>
#include <fusedops/core/status.hpp>
#include <fusedops/core/views.hpp>

namespace fo = fusedops;

namespace samples {

using bf16_matrix = fo::matrix_view<fo::bf16>;
using bf16_vector = fo::vector_view<fo::bf16>;
using bf16_heads = fo::heads_view<fo::bf16>;
using float_matrix = fo::matrix_view<float>;
using float_vector = fo::vector_view<float>;
using int_matrix = fo::matrix_view<std::int32_t>;
using int_vector = fo::vector_view<std::int32_t>;

struct any_page {
  fo::context ctx;
  fo::status s;
};

}  // namespace samples
