// Contexts, and launching a user's kernel.
#include <fusedops/arch/launch.hpp>

#include "support/statuses.hpp"
#include "support/targets.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {
namespace {

namespace device = fo::device;

/// Adds its own number to each thread's place, so that a thread that runs twice or never shows.
struct number_threads {
  static constexpr int max_threads = 256;
  std::int32_t* places;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t own = block * device::block_threads() + device::thread_index();
    places[own] += static_cast<std::int32_t>(own);
  }
};

struct reverse_through_shared_memory {
  std::int32_t* values;
  int count;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    auto* copy = device::shared<std::int32_t>(0, count);
    for (int i = device::thread_index(); i < count; i += device::block_threads()) copy[i] = values[i];
    device::sync_block();
    for (int i = device::thread_index(); i < count; i += device::block_threads()) values[i] = copy[count - 1 - i];
  }
};

struct read_next_lane {
  std::int32_t* sources;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    sources[device::thread_index()] = device::shuffle(device::thread_index(), device::thread_index() + 1);
  }
};

numbers counting(index_t count) {
  numbers values(count);
  for (index_t i = 0; i < count; ++i) values[i] = static_cast<double>(i);
  return values;
}

void check_numbering(const fo::launch_shape& shape) {
  const index_t count = shape.blocks * shape.threads;
  const buffer<std::int32_t> places({1, count}, {0});
  require_ok(fo::launch(fo::context(), "number", shape, number_threads{places.pointer()}));
  places.expect(exactly(counting(count)));
}

}  // namespace

TEST_CASE("every thread of every block runs once") {
  for (const fo::launch_shape shape : {fo::launch_shape{0, 32}, {1, 1}, {3, 33}, {2, 256}}) check_numbering(shape);
}

TEST_CASE("more blocks than one grid of the host back end or of HIP takes" * doctest::skip(is_small_run())) {
  check_numbering({(index_t{1} << 21) + 3, 1});
}

TEST_CASE("a block may have all the shared memory that the traits promise") {
  for_each_context(usual_targets{}, [](const auto& ctx) {
    constexpr int bytes = std::decay_t<decltype(ctx)>::arch_type::shared_bytes;
    const buffer<std::int32_t> values({1, bytes / 4}, counting(bytes / 4));
    require_ok(
        fo::launch(ctx, "reverse", {1, 1024, bytes}, reverse_through_shared_memory{values.pointer(), bytes / 4}));
    values.expect_near({values.values().rbegin(), values.values().rend()}, 0);
  });
}

TEST_CASE("a shuffle wraps around at the context's wave size") {
  for_each_context(usual_targets{}, [](const auto& ctx) {
    const buffer<std::int32_t> sources({1, 128});
    require_ok(fo::launch(ctx, "rotate", {1, 128}, read_next_lane{sources.pointer()}));
    numbers expected(128);
    for (int i = 0; i < 128; ++i) expected[i] = i - i % ctx.wave_size() + (i + 1) % ctx.wave_size();
    sources.expect_near(expected, 0);
  });
}

TEST_CASE("a shape beyond the limits is refused, and the next launch works") {
  const buffer<std::int32_t> places({1, 1024}, {0});
  const auto check_refused = [&](const fo::launch_shape& shape, const std::string& mention) {
    check_invalid(fo::launch(fo::context(), "number", shape, number_threads{places.pointer()}), "number", {mention});
  };
  check_refused({-1, 32}, "-1 blocks");
  check_refused({1, 0}, " 0 threads");
  check_refused({1, 257}, "257 threads");
  check_refused({1, 32, -4}, "-4 shared bytes");
  check_refused({1, 32, 1 << 20}, "1048576 shared bytes");
  check_refused({1, 32, 0, 0}, "clusters of 0");
  check_refused({3, 32, 0, 2}, "clusters of 2");
  check_refused({32, 32, 0, 32}, "clusters of 32");
  places.expect_unchanged();
  check_numbering({1, 32});
}

TEST_CASE("the cap on multiprocessors only ever lowers their number") {
  fo::context ctx;
  const int all = ctx.multiprocessors();
  REQUIRE(all > 1);
  ctx.set_multiprocessor_cap(1);
  CHECK(ctx.multiprocessors() == 1);
  CHECK(fo::context().multiprocessors() == all);
  ctx.set_multiprocessor_cap(all + 1);
  CHECK(ctx.multiprocessors() == all);
  ctx.set_multiprocessor_cap(0);
  CHECK(ctx.multiprocessors() == all);
}

#if !defined(FUSEDOPS_HOST)
struct future_architecture
    : std::conditional_t<fo::arch::native::made_by == fo::arch::vendor::amd, fo::arch::gfx950, fo::arch::sm120> {
  static constexpr const char* name = "future";
  static constexpr int generation = 990;
};

TEST_CASE("a context for a newer architecture than the GPU's refuses to launch") {
  const buffer<std::int32_t> places({1, 32}, {0});
  check_error(fo::launch(fo::basic_context<future_architecture>(), "number", {1, 32}, number_threads{places.pointer()}),
              fo::status_code::unsupported_device, "number", {"future", "device 0"});
  places.expect_unchanged();
}

TEST_CASE("a context belongs to the device that was current when it was made") {
  int devices = 0;
  require_success(GPU_API(GetDeviceCount)(&devices));
  if (devices < 2) {
    MESSAGE("skipped: it needs two GPUs");
    return;
  }
  const fo::context of_first;
  require_success(GPU_API(SetDevice)(1));
  CHECK(fo::context().device() == 1);
  check_error(fo::launch(of_first, "number", {1, 32}, number_threads{nullptr}), fo::status_code::wrong_device, "number",
              {"device 0", "device 1"});
  require_success(GPU_API(SetDevice)(0));
}
#endif

}  // namespace fusedops_test
