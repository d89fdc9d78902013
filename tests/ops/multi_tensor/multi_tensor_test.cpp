// The ops on lists of tensors. They share one program, because most of each would be the same support code.
#include "flatten_cases.hpp"
#include "loss_scale_cases.hpp"
#include "map_cases.hpp"
#include "norm_cases.hpp"

namespace fusedops_test {

variant_list variants_under_test() {
  variant_list one_of_each = variant_list()
                                 .add<axpby_form<f16, const float, float>>("axpby", "f16, const float", lanes_64{})
                                 .add<l2_norm_form<bf16, true>>("l2_norm", "bf16, with options", lanes_32{})
                                 .add<infinity_norm_form<bf16>>("infinity_norm", "bf16", lanes_32{})
                                 .add<check_finite_form<bf16>>("check_finite", "bf16", lanes_32{})
                                 .add<scale_form<bf16, bf16>>("scale_tensors", "bf16", lanes_32{})
                                 .add<flatten_form<float, bf16, true>>("flatten", "float to bf16", lanes_64{})
                                 .add<flatten_form<float, f16, false>>("unflatten", "f16 to float", lanes_64{});
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
  if (!is_small_run()) {
    return variant_list(one_of_each)
        .add<l2_norm_form<float, false>>("l2_norm", "float", lanes_32{})
        .add<l2_norm_form<const f16, true>>("l2_norm", "const f16, with options", lanes_64{})
        .add<infinity_norm_form<const float>>("infinity_norm", "const float", lanes_64{})
        .add<check_finite_form<const f16>>("check_finite", "const f16", lanes_64{})
        .add<scale_form<const float, float>>("scale_tensors", "const float", lanes_64{})
        .add<axpby_form<bf16, bf16, bf16>>("axpby", "bf16", lanes_32{});
  }
#endif
  return one_of_each;
}

TEST_CASE("more chunks than one block adds up" * doctest::skip(is_small_run())) {
  variant_list().add<l2_norm_form<bf16, true>>("l2_norm", "bf16", targets<target_32>{}).front().check({33000, 2});
}

}  // namespace fusedops_test
