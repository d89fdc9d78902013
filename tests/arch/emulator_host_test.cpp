// The host back end turns what would be a race or a fault on a GPU into a wrong value or an error, every time.
#include <fusedops/arch/launch.hpp>
#include <fusedops/device/pack_access.hpp>

#include "support/statuses.hpp"
#include "support/targets.hpp"

namespace fusedops_test {
namespace {

namespace device = fo::device;
using device::thread_index;

template <class Kernel>
fo::status run(const fo::launch_shape& shape, const Kernel& kernel) {
  return fo::launch(fo::context(), "kernel", shape, kernel);
}

/// After the error, the fibers that it abandoned must run a correct kernel again.
void check_broken_rule(const fo::status& result, const std::string& rule) {
  check_error(result, fo::status_code::launch_failed, "kernel", {rule});
  int finished = 0;
  require_ok(run({2, 128}, [&](index_t /*block*/) {
    device::sync_block();
    finished += device::shuffle(1, 0);
  }));
  CHECK(finished == 256);
}

}  // namespace

TEST_CASE("a context has its target's wave size and shared memory") {
  for_each_context(all_targets{}, [](const auto& ctx) {
    using arch = typename std::decay_t<decltype(ctx)>::arch_type;
    int seen = 0;
    const auto kernel = [&](index_t /*block*/) { seen = device::wave_size(); };
    require_ok(fo::launch(ctx, "kernel", {1, 1, arch::shared_bytes}, kernel));
    CHECK(seen == arch::wave_size);
    check_invalid(fo::launch(ctx, "kernel", {1, 1, arch::shared_bytes + 1}, kernel), "kernel",
                  {std::to_string(arch::shared_bytes)});
    check_invalid(fo::launch(ctx, "kernel", {1, 1025}, kernel), "kernel", {"1025", "1024"});
  });
}

TEST_CASE("shared memory is NaN at the start of every block") {
  int poisoned = 0;
  require_ok(run({3, 4, 16}, [&](index_t /*block*/) {
    float& own = device::shared<float>(0, 4)[thread_index()];
    poisoned += std::isnan(own) ? 1 : 0;
    own = 0;
  }));
  CHECK(poisoned == 12);
}

TEST_CASE("shared memory is bounds-checked") {
  const auto access = [](int offset, int count) {
    return run({1, 64, 16}, [=](index_t /*block*/) { *device::shared<float>(offset, count) = 0; });
  };
  require_ok(access(12, 1));
  check_broken_rule(access(16, 1), "out of bounds");
  check_broken_rule(access(0, 5), "out of bounds");
  check_broken_rule(access(-4, 1), "out of bounds");
  check_broken_rule(access(2, 1), "misaligned");
}

TEST_CASE("a misaligned pack that claims to be aligned is an error") {
  alignas(16) const float row[8] = {};
  const auto load_at = [&](int offset) {
    return run({1, 1}, [&](index_t /*block*/) {
      fo::load_pack(fo::matrix(row + offset, 1, 4), fo::detail::pack_site<4, true>{0, 0, 4, false, false, false});
    });
  };
  require_ok(load_at(4));
  check_broken_rule(load_at(1), "misaligned");
}

TEST_CASE("an asynchronous copy lands at the wait for its group, and no earlier") {
  const float source[2] = {1, 2};
  std::string seen;
  require_ok(run({1, 1, 8}, [&](index_t /*block*/) {
    auto* target = device::shared<float>(0, 2);
    const auto look = [&] {
      for (int i = 0; i < 2; ++i) seen += std::isnan(target[i]) ? "?" : text("%g", target[i]);
      seen += ' ';
    };
    for (int i = 0; i < 2; ++i) {
      target[i] = 0;
      fo::detail::async_copy<1>(target + i, source + i);
      fo::detail::async_commit();
    }
    device::sync_block();
    look();
    fo::detail::async_wait<1>();
    look();
    fo::detail::async_wait<0>();
    look();
  }));
  CHECK(seen == "?? 1? 12 ");
}

TEST_CASE("a missing barrier shows, whichever wave writes") {
  const auto stale_reads = [](int writer, bool has_barrier) {
    int stale = 0;
    require_ok(run({2, 64, 4}, [&](index_t /*block*/) {
      float& value = *device::shared<float>(0);
      if (thread_index() == writer) value = 1;
      if (has_barrier) device::sync_block();
      if (thread_index() == 63 - writer && std::isnan(value)) ++stale;
    }));
    return stale;
  };
  for (const int writer : {0, 63}) {
    CHECK(stale_reads(writer, false) > 0);
    CHECK(stale_reads(writer, true) == 0);
  }
}

TEST_CASE("a barrier that some threads skip is an error") {
  for (const int waiting : {1, 32, 63}) {
    const auto kernel = [=](index_t /*block*/) {
      if (thread_index() < waiting) device::sync_block();
    };
    check_broken_rule(run({1, 64}, kernel), "divergent barrier");
  }
}

TEST_CASE("waves that wait at different barriers are an error") {
  const auto kernel = [](index_t /*block*/) {
    if (thread_index() < 32) device::sync_block();
    if (thread_index() >= 32) device::sync_block();
  };
  check_broken_rule(run({1, 64}, kernel), "divergent barrier");
}

TEST_CASE("a shuffle must be reached by the whole wave of the target") {
  const auto half_of_64 = [](index_t /*block*/) {
    if (thread_index() < 32) device::shuffle(1, 0);
  };
  require_ok(fo::launch(fo::basic_context<fo::arch::host<fo::arch::sm80>>(), "kernel", {1, 64}, half_of_64));
  check_broken_rule(fo::launch(fo::basic_context<fo::arch::host<fo::arch::gfx90a>>(), "kernel", {1, 64}, half_of_64),
                    "divergent wave");
}

TEST_CASE("a shuffle from a lane that does not exist is an error") {
  check_broken_rule(run({1, 20}, [](index_t /*block*/) { device::shuffle(1, 31); }), "beyond the end of the block");
}

TEST_CASE("a kernel cannot launch another") {
  fo::status inner;
  require_ok(run({1, 1}, [&](index_t /*block*/) { inner = run({1, 1}, [](index_t /*block*/) {}); }));
  check_broken_rule(inner, "another kernel");
}

}  // namespace fusedops_test
