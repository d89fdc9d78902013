// The grouped products of 16 bits.
#include "bad_arguments.hpp"
#include "gpu_targets.hpp"
#include "group_cases.hpp"

namespace fusedops_test {
namespace {

const kinds_under_test grouped{
    native::grouped_gemm<plain<bf16>, transposed<plain<bf16>>, std::int64_t, bf16>(),
    native::grouped_gemm<plain<bf16>, plain<bf16>, std::int32_t, float>(),
    native::weight_grad<plain<bf16>, plain<bf16>, std::int32_t, float>(),
    native::grouped_gemm<plain<f16>, plain<f16>, std::int32_t, activated_with_z<act::silu, f16>>(),
    native::weight_grad<plain<f16>, plain<f16>, std::int64_t, bf16>(),
    portable::grouped_gemm<plain<f16>, transposed<plain<f16>>, std::int32_t, float>(),
    portable::grouped_gemm<plain<bf16>, plain<bf16>, std::int64_t, bf16>(),
    portable::weight_grad<plain<bf16>, plain<bf16>, std::int32_t, float>(),
};

constexpr index_t huge_tokens = (index_t{1} << 24) + 300;
constexpr index_t huge_width = 128;

TEST_CASE("more than 2^31 elements in the tokens' matrices" * doctest::test_suite("huge")) {
  if_memory_allows([] {
    const auto before = static_cast<double>(huge_tokens - 200);
    const buffer<std::int64_t> sizes({1, 2}, {before, 200});
    const repeating_buffer<bf16> x(huge_tokens * huge_width, {1, 0});
    const repeating_buffer<bf16> y(huge_tokens * huge_width);
    const buffer<bf16> w({2 * huge_width, huge_width}, rows_of({1, 2}, {huge_width, huge_width}, huge_width));
    environment env;
    fo::context ctx = env.context();
    env.lend_workspace(ctx, 1 << 16);
    const fo::matrix_view<const bf16> tokens = x.matrix(huge_width);
    require_ok(fo::grouped_gemm(ctx, tokens, fo::transposed(w.as_matrix<const bf16>()),
                                sizes.as_vector<const std::int64_t>(), y.matrix(huge_width)));
    const index_t edge = (huge_tokens - 200) * huge_width;
    y.expect({128}, 0, edge);
    CHECK(read_values(dtype::bf16, reinterpret_cast<const char*>(y.data()), 1)[0] == 64);
    CHECK(repeats(reinterpret_cast<const char*>(y.data()), edge * 2, 2));

    // Each size is below 2^24, so that the sums are exact.
    const numbers counts{0x1p23, 0x1p23 + 100, 200};
    const buffer<std::int32_t> three_sizes({1, 3}, counts);
    const buffer<float> dw({3 * huge_width, huge_width});
    require_ok(
        fo::grouped_gemm_weight_grad(ctx, tokens, tokens, three_sizes.as_vector<const std::int32_t>(), dw.matrix()));
    expectation sums(dw.size());
    for (index_t i = 0; i < dw.size(); ++i) {
      const index_t row = i / huge_width;
      sums[i] = row % 2 == 0 && i % 2 == 0 ? counts[row / huge_width] : 0;
    }
    dw.expect(sums);
    env.expect_faults(0);
  });
}

}  // namespace
}  // namespace fusedops_test
