// norm = sqrt(sum of x^2). A block leaves the sum of one chunk, and the chunks' sums are then added in order.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/tensor_list/list_kernel.hpp"
#include "../../../device/total.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
struct chunk_squares {
  static constexpr int piece_size = list_chunk;
  static constexpr int size = pack_size_for<T>();

  tensor_list<T> tensors;
  float* chunk_sums;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    const matrix_view<T> x = piece.of(tensors);
    float sum = 0;
    piece.for_each_pack<size, piece_size / (size * list_threads)>(
        [&](const auto& at) {
          const floats<size> values = to_floats(load_pack(x, at));
          FUSEDOPS_UNROLL
          for (int i = 0; i < size; ++i) sum = multiply_add(values[i], values[i], sum);
        },
        x);
    detail::team team = block_team();
    sum = team.sum(sum);
    if (team.is_leader()) chunk_sums[piece.block] = sum;
  }
};

/// The total of the chunks. It may be left squared, and may join the norm that is there.
struct joined_norm {
  const float* chunk_sums;
  float* norm;
  bool accumulate;
  bool squared;

  FUSEDOPS_DEVICE float term(index_t chunk) const { return chunk_sums[chunk]; }
  FUSEDOPS_DEVICE void finish(float sum) const {
    if (accumulate) sum = multiply_add(*norm, squared ? 1 : *norm, sum);
    *norm = squared ? sum : sqrtf(sum);
  }
};

struct tensor_norms {
  float* norms;
  bool squared;

  FUSEDOPS_DEVICE void operator()(int tensor, const floats<1>& sum) const {
    norms[tensor] = squared ? sum[0] : sqrtf(sum[0]);
  }
};

struct l2_norm_plan {
  workspace_layout workspace;
  std::size_t chunk_sums;
  std::size_t partials;

  explicit l2_norm_plan(const list_table& table)
      : chunk_sums(workspace.add<float>(table.chunks)), partials(workspace.add<float>(total_scratch(table.chunks))) {}

  /// Claims the workspace, which ends the declarations, and leaves the chunks' sums there.
  template <class Arch, class T>
  float* launch_chunks(call<Arch>& op, const tensor_list<T>& tensors) const {
    op.uses_workspace(workspace.bytes());
    auto* sums = op.template scratch<float>(chunk_sums);
    launch_list(op, table_of(tensors), chunk_squares<T>{tensors, sums}, bytes_of<device::team_scratch>);
    return sums;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
