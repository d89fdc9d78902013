// Lists of tensors, and the ops on them.
#include <fusedops/ops/multi_tensor/axpby.hpp>
#include <fusedops/ops/multi_tensor/check_finite.hpp>
#include <fusedops/ops/multi_tensor/flatten.hpp>
#include <fusedops/ops/multi_tensor/infinity_norm.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>
#include <fusedops/ops/multi_tensor/tensor_list.hpp>
#include <fusedops/ops/multi_tensor/update_loss_scale.hpp>

#include "pins.hpp"

namespace api::tensor_lists {

using list_in = fo::tensor_list<const float>;
using list_out = fo::tensor_list<float>;

inline void making(const fo::context& ctx, const floats_in* tensors, std::size_t count, void* storage,
                   std::size_t storage_bytes) {
  fo::tensor_list<const float> list;
  has_type<std::size_t>(fo::tensor_list_bytes(count));
  has_type<fo::status>(fo::make_tensor_list(ctx, tensors, count, storage, storage_bytes, list));
  static_assert(is<float, decltype(list)::value_type>);
  has_type<int>(list.count());
  has_type<fo::index_t>(list.elements());
}

inline void scaling(const fo::context& ctx, const list_in& in, fo::scalar factor, const list_out& out,
                    const fo::scale_tensors_options& options) {
  has_type<std::size_t>(fo::scale_tensors_workspace_bytes(ctx, in, factor, out, options));
  has_type<std::size_t>(fo::scale_tensors_workspace_bytes(ctx, in, factor, out));
  has_type<fo::status>(fo::scale_tensors(ctx, in, factor, out, options));
  has_type<fo::status>(fo::scale_tensors(ctx, in, factor, out));
}

inline void adding(const fo::context& ctx, fo::scalar a, const list_in& x, fo::scalar b, const list_in& y,
                   const list_out& out, const fo::axpby_options& options) {
  has_type<fo::status>(fo::axpby(ctx, a, x, b, y, out, options));
  has_type<fo::status>(fo::axpby(ctx, a, x, b, y, out));
}

inline void checking(const fo::context& ctx, const list_in& tensors, std::int32_t* nonfinite,
                     const fo::check_finite_options& options) {
  has_type<fo::status>(fo::check_finite(ctx, tensors, nonfinite, options));
  has_type<fo::status>(fo::check_finite(ctx, tensors, nonfinite));
}

inline void length(const fo::context& ctx, const list_in& tensors, float* norm, const fo::l2_norm_options& options) {
  has_type<std::size_t>(fo::l2_norm_workspace_bytes(ctx, tensors, norm, options));
  has_type<std::size_t>(fo::l2_norm_workspace_bytes(ctx, tensors, norm));
  has_type<fo::status>(fo::l2_norm(ctx, tensors, norm, options));
  has_type<fo::status>(fo::l2_norm(ctx, tensors, norm));
}

inline void largest(const fo::context& ctx, const list_in& tensors, float* norm,
                    const fo::infinity_norm_options& options) {
  has_type<fo::status>(fo::infinity_norm(ctx, tensors, norm, options));
  has_type<fo::status>(fo::infinity_norm(ctx, tensors, norm));
}

inline void packing(const fo::context& ctx, const list_in& tensors, vector_out flat,
                    const fo::flatten_options& options) {
  has_type<fo::status>(fo::flatten(ctx, tensors, flat, options));
  has_type<fo::status>(fo::flatten(ctx, tensors, flat));
}

inline void unpacking(const fo::context& ctx, vector_in flat, const list_out& tensors,
                      const fo::flatten_options& options) {
  has_type<fo::status>(fo::unflatten(ctx, flat, tensors, options));
  has_type<fo::status>(fo::unflatten(ctx, flat, tensors));
}

inline void loss_scale(const fo::context& ctx, const std::int32_t* overflow, const float* norm, float* scale,
                       fo::loss_scale_state* state, const fo::update_loss_scale_options& options) {
  has_type<fo::status>(fo::update_loss_scale(ctx, overflow, scale, state, options));
  has_type<fo::status>(fo::update_loss_scale(ctx, overflow, scale, state));
  has_type<fo::status>(fo::update_loss_scale(ctx, norm, scale, state, options));
  has_type<fo::status>(fo::update_loss_scale(ctx, norm, scale, state));
}

const test defaults([] {
  fo::scale_tensors_options scale;
  begins_with(scale, member<std::int32_t*>(scale.nonfinite, nullptr), member<bool>(scale.accumulate, false),
              member<float*>(scale.norm, nullptr));

  fo::axpby_options add;
  begins_with(add, member<std::int32_t*>(add.nonfinite, nullptr), member<bool>(add.accumulate, false),
              member<bool>(add.check_x, true), member<bool>(add.check_y, true));

  fo::check_finite_options check;
  begins_with(check, member<bool>(check.accumulate, false));

  fo::l2_norm_options l2;
  begins_with(l2, member<floats_out>(l2.per_tensor, fo::none), member<bool>(l2.accumulate, false),
              member<bool>(l2.squared, false));

  fo::infinity_norm_options infinity;
  begins_with(infinity, member<floats_out>(infinity.per_tensor, fo::none), member<bool>(infinity.accumulate, false));

  fo::flatten_options flat;
  begins_with(flat, member<fo::scalar>(flat.factor, 1));

  fo::update_loss_scale_options update;
  begins_with(update, member<double>(update.growth_factor, 2), member<double>(update.backoff_factor, 0.5),
              member<int>(update.growth_interval, 2000), member<int>(update.hysteresis, 1),
              member<float>(update.min_scale, 0), member<float*>(update.inverse, nullptr));

  // Checkpoints hold its bytes, so this one cannot grow.
  static_assert(sizeof(fo::loss_scale_state) == 8);
  fo::loss_scale_state state;
  begins_with(state, member<std::int32_t>(state.clean_steps, 0), member<std::int32_t>(state.overflows, 0));
});

}  // namespace api::tensor_lists
