// Indices whose width an option takes at run time, since options are no templates.
#pragma once

#include "views.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: public types hold these.
namespace detail {

/// At most one of the two is given.
template <template <class> class View>
struct either_width {
  View<const std::int32_t> narrow{};
  View<const std::int64_t> wide{};
};

struct widths {
  template <class Indices>
  FUSEDOPS_HOST_DEVICE static const auto& of(const Indices& indices) {
    return indices.views_;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
