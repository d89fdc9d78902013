// Declares batch norm's operands, in either layout.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/channels/channel_plan.hpp"
#include "../../support.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class View>
inline constexpr bool is_matrix = false;
template <class T>
inline constexpr bool is_matrix<matrix_view<T>> = true;

/// Use it in `if constexpr`, as `require_support`.
template <class Arch, class... Views>
constexpr bool require_one_layout() {
  constexpr bool is_one_layout = (is_matrix<Views> && ...) || (is_planes<Views> && ...);
  static_assert(is_one_layout,
                "fusedops: batch norm's tensors must all be matrices [rows, channels], or all be planes");
  if constexpr (is_one_layout) {
    return require_support<op::batch_norm, Arch, typename Views::value_type...>();
  } else {
    return false;
  }
}

template <class View>
using parameter_t = optional_element_t<View, float>;

template <class Arch, class... Vectors>
constexpr bool require_parameters() {
  return require_support<op::batch_norm, Arch, parameter_t<Vectors>...>();
}

/// Holds each operand to the shape of `x`. A view of const elements is read, and any other is written.
class batch_norm_checks {
 public:
  batch_norm_checks(call_checks& op, const plane_extents& shape, bool in_planes, const char* model = "x")
      : op_(op), shape_(shape), in_planes_(in_planes), model_(model) {}

  template <class T>
  void tensor(const char* name, const matrix_view<T>& view) {
    const extents shape{view.rows, view.cols};
    const extents wanted{shape_.batch, shape_.channels};
    op_.same_shape(name, shape, model_, wanted);
    if constexpr (std::is_const_v<T>) {
      op_.reads(name, view);
    } else {
      op_.writes(name, view);
    }
    require_plannable();
  }

  template <class T>
  void tensor(const char* name, const planes_view<T>& given) {
    const planes_view<T> view = as_planes(given);
    const declared_planes added{name, view.data, view.strides, !std::is_const_v<T>};
    check_planes(added, view.shape);
    const head_extents shape{view.shape.batch, view.shape.channels, 1, view.shape.size};
    const head_strides strides{view.strides.batch, view.strides.channel, 0};
    operand_access::uses(op_, name, heads_view<T>(view.data, shape, strides), true);
    require_plannable();
  }

  template <class T>
  void per_channel(const char* name, vector_view<T> view) {
    op_.same_length(name, view.size, model_, shape_.channels, "channels");
    operand_access::indexes(op_, name, as_row(view));
  }

  template <class T>
  void optional_per_channel(const char* name, vector_view<T> view) {
    if (is_given(view)) per_channel(name, view);
  }

  template <class T>
  void exchanged(const char* name, vector_view<T> view, index_t size) {
    op_.require(view.size == size, "%s has %lld elements, it must have %lld for the %lld channels of %s", name,
                view.size, size, shape_.channels, model_);
    operand_access::indexes(op_, name, as_row(view));
  }

 private:
  struct declared_planes {
    const char* name;
    const void* data;
    plane_strides strides;
    bool is_written;
  };

  void require_plannable() {
    op_.require(fits_channel_plan(shape_, in_planes_),
                "%s has %lld channels of %lld x %lld elements; the limits are 2^27 channels and, in planes, "
                "batch x ceil(size / 4) < 2^31",
                model_, shape_.channels, shape_.batch, shape_.size);
  }

  /// Planes are declared as heads, whose messages would speak of four axes. These come first.
  void check_planes(const declared_planes& added, const plane_extents& shape) {
    const auto require = [&](bool condition, const char* problem) {
      op_.require(condition, "%s (%lld x %lld x %lld, with the strides %lld and %lld) %s", added.name, shape.batch,
                  shape.channels, shape.size, added.strides.batch, added.strides.channel, problem);
    };
    require((shape.batch | shape.channels | shape.size) >= 0, "has a negative extent");
    op_.require(shape.batch == shape_.batch && shape.channels == shape_.channels && shape.size == shape_.size,
                "%s is %lld x %lld x %lld, %s is %lld x %lld x %lld", added.name, shape.batch, shape.channels,
                shape.size, model_, shape_.batch, shape_.channels, shape_.size);
    if (is_empty(shape)) return;
    require((added.strides.batch | added.strides.channel) >= 0, "has a negative stride");
    require(added.data != nullptr, "is null");
    for (int i = 0; i < count_; ++i) {
      const declared_planes& other = declared_[i];
      const bool is_in_place = other.data == added.data && other.is_written != added.is_written;
      op_.require(!is_in_place ||
                      (other.strides.batch == added.strides.batch && other.strides.channel == added.strides.channel),
                  "%s overlaps %s (at %p); in place, both must have the same strides", added.name, other.name,
                  added.data);
    }
    declared_[count_++] = added;
  }

  static constexpr int most_tensors = 5;
  call_checks& op_;
  plane_extents shape_;
  bool in_planes_;
  const char* model_;
  declared_planes declared_[most_tensors] = {};
  int count_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
