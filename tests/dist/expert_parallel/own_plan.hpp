// A plan with its memory, and a way to call an op with the workspace that it asks for.
#pragma once

#include <fusedops/dist/moe/combine.hpp>
#include <fusedops/dist/moe/dispatch.hpp>
#include <fusedops/dist/moe/make_plan.hpp>

#include "support/environment.hpp"
#include "support/statuses.hpp"

/// Needs `env` and `ctx`. A macro, because an op and its size query are templates of two names.
#define WITH_WORKSPACE(op, ...) \
  (env.lend_workspace(ctx, fo::op##_workspace_bytes(ctx, __VA_ARGS__)), fo::op(ctx, __VA_ARGS__))

namespace fusedops_test {

/// The storage is poisoned, misaligned and no longer than asked for.
struct own_plan {
  buffer<std::uint8_t> storage;
  std::vector<std::int32_t> host_counts;
  fo::moe_plan plan;

  template <class Communicator>
  own_plan(const Communicator& ranks, const fo::moe_plan_shape& shape)
      : storage({1, static_cast<index_t>(fo::moe_plan_bytes(ranks, shape))}, {}, {3}),
        host_counts(shape.capacity == 0 ? 2 * ranks.size() : 0, -1),
        plan(shape, storage.pointer(), storage.size(),
             fo::vector(host_counts.data(), static_cast<index_t>(host_counts.size()))) {}
};

}  // namespace fusedops_test
