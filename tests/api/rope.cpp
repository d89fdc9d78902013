// RoPE.
#include <fusedops/ops/rope/rope.hpp>

#include "pins.hpp"

namespace api::rope {

using heads_in = fo::heads_view<const fo::bf16>;
using heads_out = fo::heads_view<fo::bf16>;

inline void one_tensor(const fo::context& ctx, heads_in x, fo::rope_2d_table<fo::rope_cos_sin_table<fo::bf16>> table,
                       heads_out y, heads_in dy, heads_out dx, const fo::rope_options& options) {
  has_type<fo::status>(fo::rope(ctx, x, table, y, options));
  has_type<fo::status>(fo::rope(ctx, x, table, y));
  has_type<fo::status>(fo::rope_backward(ctx, dy, table, dx, options));
  has_type<fo::status>(fo::rope_backward(ctx, dy, table, dx));
}

inline void two_tensors(const fo::context& ctx, heads_in q, heads_in k, fo::rope_angle_table table, heads_out q_out,
                        heads_out k_out, heads_in dq_out, heads_in dk_out, heads_out dq, heads_out dk,
                        const fo::rope_options& options) {
  has_type<fo::status>(fo::rope(ctx, q, k, table, q_out, k_out, options));
  has_type<fo::status>(fo::rope(ctx, q, k, table, q_out, k_out));
  has_type<fo::status>(fo::rope_backward(ctx, dq_out, dk_out, table, dq, dk, options));
  has_type<fo::status>(fo::rope_backward(ctx, dq_out, dk_out, table, dq, dk));
}

inline void tables(float_matrix_in angles, matrix_in cos, matrix_in sin, fo::index_t width) {
  has_type<fo::rope_angle_table>(fo::rope_angles(angles));
  const fo::rope_cos_sin_table<fo::bf16> by_row = fo::rope_cos_sin(cos, sin), by_column = by_row;
  has_type<fo::rope_2d_table<fo::rope_cos_sin_table<fo::bf16>>>(fo::rope_2d(by_row, by_column, width));
}

inline void positions(fo::rope_options& options, ints_in for_all_samples, fo::matrix_view<std::int64_t> for_each) {
  options.positions = for_all_samples;
  options.positions = for_each;
}

const test defaults([] {
  fo::rope_options options;
  begins_with(options, member<bool>(options.interleaved, false), member<fo::position_ids>(options.positions),
              member<ints_in>(options.starts, fo::none), member<ints_in>(options.first_positions, fo::none));
});

}  // namespace api::rope
