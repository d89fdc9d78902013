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

using access = fo::detail::operand_access;

/// Any strides, so its heads may overlap each other.
fo::heads_view<float> draw_heads(random_source& random) {
  const auto extent = [&] { return random.one_in(30) ? 0 : 1 + random.below(3); };
  const auto stride = [&] { return random.one_in(2) ? 4 * random.below(8) : random.below(32); };
  return fo::heads(arena + random.below(40), {extent(), extent(), extent(), extent()}, {stride(), stride(), stride()});
}

std::bitset<arena_size> elements_of(const fo::heads_view<float>& view) {
  std::bitset<arena_size> covered;
  const fo::head_extents& shape = view.shape;
  for (index_t head = 0; head < shape.batch * shape.tokens * shape.heads; ++head) {
    const float* first =
        view.at(head % shape.batch, head / shape.batch % shape.tokens, head / shape.batch / shape.tokens);
    for (index_t col = 0; col < shape.size; ++col) covered.set(first - arena + col);
  }
  return covered;
}

std::string describe(const fo::heads_view<float>& view) {
  return text("%ld x %ld x %ld x %ld at %ld with strides %ld, %ld, %ld", view.shape.batch, view.shape.tokens,
              view.shape.heads, view.shape.size, view.data - arena, view.strides.batch, view.strides.token,
              view.strides.head);
}

fo::status declare_alone(const fo::heads_view<float>& output) {
  declared call;
  access::uses(call, "y", output);
  return call.result();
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

TEST_CASE("an output of heads is refused exactly when it shares an element with heads or a matrix") {
  random_source random(2);
  int refused = 0;
  int interleaved = 0;
  constexpr int tries = 100000;
  for (int i = 0; i < tries; ++i) {
    auto output = draw_heads(random);
    while (!declare_alone(output).ok()) output = draw_heads(random);
    auto heads = draw_heads(random);
    if (i % 3 == 0) heads.strides = output.strides;
    const auto matrix = draw_view(random, false);
    const bool is_matrix = i % 5 == 0;
    const auto written = elements_of(output);
    const auto read = is_matrix ? elements_of(matrix) : elements_of(heads);

    declared call;
    if (i % 2 == 0) access::uses(call, "output", output);
    is_matrix ? call.reads("input", matrix) : call.reads_elements("input", heads);
    if (i % 2 == 1) access::uses(call, "output", output);
    const bool must_refuse = (written & read).any();
    REQUIRE_MESSAGE(call.result().ok() != must_refuse, (is_matrix ? describe(matrix) : describe(heads)), " against ",
                    describe(output));
    refused += must_refuse ? 1 : 0;
    interleaved += !must_refuse && ((written << 1 & read).any() && (read << 1 & written).any()) ? 1 : 0;
  }
  CHECK(refused > tries / 10);
  CHECK(interleaved > tries / 1000);
}

TEST_CASE("heads that overlap each other can be read, but not written") {
  random_source random(3);
  int refused = 0;
  constexpr int tries = 20000;
  for (int i = 0; i < tries; ++i) {
    const auto view = draw_heads(random);
    const auto [batch, tokens, heads, size] = view.shape;
    if (static_cast<index_t>(elements_of(view).count()) == batch * tokens * heads * size) continue;
    declared call;
    access::uses(call, "x", fo::heads_view<const float>(view));
    REQUIRE_MESSAGE((call.result().ok() && !declare_alone(view).ok()), describe(view));
    ++refused;
  }
  CHECK(refused > tries / 10);
}

TEST_CASE("heads can be written in every order of their axes, and as slices of one buffer") {
  for (const fo::head_strides strides :
       {fo::head_strides{54, 18, 2}, {54, 2, 6}, {18, 36, 2}, {2, 36, 4}, {6, 2, 12}, {2, 4, 12}}) {
    declared call;
    for (index_t part = 0; part < 3; ++part) {
      access::uses(call, "part", fo::heads(arena + 3 * part * strides.head, {2, 3, 3, 2}, strides));
    }
    require_ok(call.result());
  }
}

TEST_CASE("an output may be exactly its input only if both are used in step") {
  const auto view = fo::heads(arena, {2, 3, 2, 4});
  for (const bool in_step : {false, true}) {
    declared call;
    access::uses(call, "x", fo::heads_view<const float>(view), in_step);
    access::uses(call, "y", view, in_step);
    CHECK(call.result().ok() == in_step);
  }
}

TEST_CASE("the stride of an axis of one entry is ignored, and empty heads may be null") {
  require_ok(declare_alone(fo::heads(arena, {1, 3, 1, 4}, {-7, 4, INT64_MAX})));
  require_ok(declare_alone(fo::heads(static_cast<float*>(nullptr), {2, 0, 3, 4})));
}

TEST_CASE("messages about heads have their name, extents and strides") {
  constexpr index_t huge = index_t{1} << 40;
  check_invalid(declare_alone(fo::heads(arena, {2, -3, 2, 4})), "op", {"y", "negative", "2 x -3 x 2 x 4"});
  check_invalid(declare_alone(fo::heads(arena, {2, 3, 2, 4}, {24, -8, 4})), "op", {"y", "negative", "24, -8 and 4"});
  check_invalid(declare_alone(fo::heads(arena, {2, 3, 2, 4}, {24, 8, 3})), "op", {"y", "output", "24, 8 and 3"});
  check_invalid(declare_alone(fo::heads(arena, {huge, huge, 2, 4}, {0, 0, 4})), "op", {"y", "larger than any memory"});
  check_invalid(declare_alone(fo::heads(arena, {2, 3, 2, 4}, {INT64_MAX, 8, 4})), "op",
                {"y", "larger than any memory"});
  check_invalid(declare_alone(fo::heads(static_cast<float*>(nullptr), {2, 3, 2, 4})), "op", {"y", "null"});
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
