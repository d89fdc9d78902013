// A product, as a main loop gets it.
#pragma once

#include "epilogue.hpp"
#include "factor.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class A, class B, scaling_time Scaling, class Epilogue>
struct product {
  using rows_factor = A;
  using cols_factor = B;
  using epilogue_type = Epilogue;
  static constexpr scaling_time scaling = Scaling;
  static constexpr bool has_staged_scales = Scaling != scaling_time::at_end;
  static constexpr bool is_narrow = is_fp8<typename A::value_type>;
  A a;
  B b;
  Epilogue epilogue;
  tile_schedule schedule;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
