// What declaring a call's operands accepts and refuses.
#include <bitset>
#include <fusedops/core/operands.hpp>

#include "support/random.hpp"
#include "support/statuses.hpp"

namespace fusedops_test {
namespace {

struct declared : fo::operands {
  declared() : operands("op", 8) {}
  [[nodiscard]] fo::status result() const { return result_; }
};

constexpr int arena_size = 256;
float arena[arena_size];

fo::matrix_view<float> draw_view(random_source& random, bool is_written) {
  const index_t cols = random.below(6);
  const index_t stride = is_written ? cols + random.below(10) : random.below(14);
  return fo::matrix(arena + random.below(40), random.below(7), cols, stride);
}

std::bitset<arena_size> elements_of(fo::matrix_view<float> view) {
  std::bitset<arena_size> covered;
  for (index_t row = 0; row < view.rows; ++row) {
    for (index_t col = 0; col < view.cols; ++col) covered.set(view.data - arena + row * view.stride + col);
  }
  return covered;
}

std::string describe(fo::matrix_view<float> view) {
  return text("%ld x %ld at %ld with stride %ld", view.rows, view.cols, view.data - arena, view.stride);
}

}  // namespace

TEST_CASE("an output is refused exactly when it shares an element with an input, and is not that input") {
  random_source random(1);
  int refused = 0;
  constexpr int tries = 200000;
  for (int i = 0; i < tries; ++i) {
    const auto input = draw_view(random, false);
    const auto output = draw_view(random, true);
    const bool is_in_place = input.data == output.data && input.rows == output.rows && input.cols == output.cols &&
                             (input.rows == 1 || input.stride == output.stride);
    const bool must_refuse = (elements_of(input) & elements_of(output)).any() && !is_in_place;
    declared call;
    if (i % 2 == 0) call.reads("input", input);
    call.writes("output", output);
    if (i % 2 == 1) call.reads("input", input);
    REQUIRE_MESSAGE(call.result().ok() != must_refuse, describe(input), " against ", describe(output));
    refused += must_refuse ? 1 : 0;
  }
  CHECK(refused > tries / 10);
}

TEST_CASE("inputs may overlap, but outputs may not even coincide") {
  declared call;
  call.reads("a", fo::matrix(arena, 2, 8));
  call.reads("b", fo::matrix(arena + 1, 2, 8));
  call.writes("c", fo::matrix(arena + 32, 2, 8));
  require_ok(call.result());
  call.writes("d", fo::matrix(arena + 32, 2, 8));
  check_invalid(call.result(), "op", {"d (at", "overlaps c"});
}

TEST_CASE("in place needs the same element size") {
  declared call;
  call.reads("x", fo::matrix(arena, 2, 8));
  call.writes("y", fo::matrix(reinterpret_cast<bf16*>(arena), 2, 8, 16));
  check_invalid(call.result(), "op", {"y", "x", "element size"});
}

TEST_CASE("an empty tensor may be null") {
  declared call;
  call.reads("a", fo::matrix(static_cast<float*>(nullptr), 0, 8));
  call.writes("b", fo::matrix(static_cast<float*>(nullptr), 8, 0));
  call.writes_elements("c", fo::vector_view<float>(fo::none));
  require_ok(call.result());
}

TEST_CASE("extents whose product overflows are refused") {
  declared call;
  call.writes("y", fo::matrix(arena, index_t{1} << 40, index_t{1} << 40));
  check_invalid(call.result(), "op", {"y", "1099511627776"});
}

TEST_CASE("the first error is the one that is kept") {
  declared call;
  call.require(true, "not this");
  call.require(false, "%s is %lld", "size", index_t{1} << 40);
  call.require(false, "nor this");
  CHECK(std::string(call.result().message()) == "op: size is 1099511627776");
}

TEST_CASE("any number of operands is safe") {
  declared call;
  for (int i = 0; i < 100; ++i) call.reads("input", fo::vector(arena + i, 1));
  check_invalid(call.result(), "op", {"too many"});
}

}  // namespace fusedops_test
