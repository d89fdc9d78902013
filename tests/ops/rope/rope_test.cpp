// rope and rope_backward.
#include <functional>

#include "rope_problem.hpp"
#include "support/finite_differences.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {
namespace {

using from_angles = rope_form<target_32, float, float, void>;
using from_cache = rope_form<target_64, bf16, bf16, bf16>;
using two_axes = rope_form<target_32, f16, f16, float, true>;
using narrowing = rope_form<target_64, float, bf16, f16>;

numbers whole_numbers(random_source& random, index_t count, index_t limit) {
  numbers drawn(count);
  for (double& each : drawn) each = static_cast<double>(random.below(limit));
  return drawn;
}

/// Every kind of position, of which some reach the last row of the table.
void draw_positions(rope_spec& spec, index_t per_row, random_source& random) {
  const index_t kind = random.below(4);
  const index_t spare = 1 + random.below(5);
  index_t sequences = spec.shape.batch;
  spec.positions = (spec.shape.tokens + spare + per_row - 2) / per_row;
  if (kind == 0) {
    spec.id_type = random.one_in(2) ? dtype::i32 : dtype::i64;
    spec.ids = whole_numbers(random, (random.one_in(2) ? 1 : sequences) * spec.shape.tokens, spec.positions * per_row);
    return;
  }
  if (kind == 1) {
    spec.shape.batch = 1;
    sequences = 1 + random.below(random.one_in(4) ? 3 * spec.shape.tokens : 5);
    spec.starts = whole_numbers(random, sequences + 1, spec.shape.tokens + 1);
    std::sort(spec.starts.begin(), spec.starts.end());
    spec.starts.front() = 0;
    if (random.one_in(2)) spec.starts.back() = static_cast<double>(spec.shape.tokens);
  }
  if (random.one_in(2)) spec.first_positions = whole_numbers(random, sequences, spare);
}

template <class Form>
rope_spec drawn_spec(std::uint64_t seed) {
  constexpr bool can_be_in_place = std::is_same_v<typename Form::in, typename Form::out>;
  random_source random(seed);
  rope_spec spec;
  spec.seed = seed;
  spec.layout = static_cast<arrangement>(random.below(3));
  const index_t step = index_t{1} << std::min<index_t>(random.below(6), 3);
  spec.pairs = step * random.below(random.one_in(8) ? 40 : 9);
  const index_t copied = random.one_in(2) && spec.pairs > 0 ? 0 : step * (1 + random.below(5));
  const index_t size = 2 * Form::sections * spec.pairs + copied;
  const index_t heads = 1 + random.below(random.one_in(6) ? 70 : 9);
  spec.shape = {1 + random.below(3), 1 + random.below(2 + 8000 / (heads * size + 50)), heads, size};
  spec.key_heads = random.one_in(3) ? -1 : random.below(heads + 3);
  spec.is_interleaved = random.one_in(2);
  spec.is_backward = random.one_in(2);
  spec.is_q_in_place = can_be_in_place && random.one_in(2);
  spec.is_k_in_place = can_be_in_place && spec.is_q_in_place != random.one_in(4);
  spec.is_one_buffer = random.one_in(3);
  spec.width = 1 + random.below(7);
  draw_positions(spec, Form::sections == 2 ? spec.width : 1, random);
  return spec;
}

template <class Form>
void check_drawn_calls() {
  const int calls = is_small_run() ? 25 : 150;
  for (int seed = 0; seed < calls; ++seed) {
    INFO("seed ", seed);
    rope_problem<Form>(drawn_spec<Form>(seed)).run_and_verify();
  }
}

TEST_CASE("drawn shapes, layouts, positions and options match the reference") {
  SUBCASE("angles") { check_drawn_calls<from_angles>(); }
  SUBCASE("cos and sin") { check_drawn_calls<from_cache>(); }
  SUBCASE("two axes") { check_drawn_calls<two_axes>(); }
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
  SUBCASE("two dtypes") { check_drawn_calls<narrowing>(); }
  SUBCASE("two axes of angles") { check_drawn_calls<rope_form<target_64, bf16, float, void, true>>(); }
#endif
}

TEST_CASE("a token or a head may be wider than a block") {
  for (const bool is_interleaved : {false, true}) {
    for (const index_t pairs : {2600, 301}) {
      rope_spec spec{{1, 2, 5, 2 * pairs + 24}, pairs, 2, 1};
      spec.is_interleaved = is_interleaved;
      rope_problem<from_cache>(spec).run_and_verify();
    }
  }
  rope_problem<from_cache>({{2, 2, 301, 48}, 24, 2, 77}).run_and_verify();
}

TEST_CASE("each sample has its own positions") {
  const buffer<float> angles({2, 1}, {0, 1});
  const buffer<std::int32_t> narrow({2, 1}, {0, 1});
  const buffer<std::int64_t> wide({2, 1}, {0, 1});
  fo::rope_options all[3];
  all[0].positions = narrow.matrix();
  all[1].positions = wide.matrix();
  all[2].first_positions = narrow.vector();
  for (const fo::rope_options& options : all) {
    const buffer<float> x({2, 2}, {1, 0});
    const auto heads = fo::heads(x.pointer(), {2, 1, 1, 2});
    require_ok(fo::rope(fo::basic_context<target_32>(), heads, fo::rope_angles(angles.matrix()), heads, options));
    x.expect_near({1, 0, 0.540302, 0.841471}, 1e-6);
  }
}

TEST_CASE("a quarter turn shows which channels are paired") {
  const auto check = [](bool is_interleaved, const numbers& expected) {
    const buffer<bf16> cos({2, 2}, {1, 1, 0, 0});
    const buffer<bf16> sin({2, 2}, {0, 0, 1, 1});
    const buffer<std::int64_t> ids({1, 1}, {1});
    const buffer<bf16> x({2, 5}, {1, 2, 3, 4, 5});
    const auto heads = fo::heads(x.pointer(), {2, 1, 1, 5});
    require_ok(fo::rope(fo::basic_context<target_64>(), heads, fo::rope_cos_sin(cos.matrix(), sin.matrix()), heads,
                        {is_interleaved, ids.vector()}));
    x.expect_near(expected, 0);
  };
  check(false, {-3, -4, 1, 2, 5});
  check(true, {-2, 1, -4, 3, 5});
}

TEST_CASE("in place into another dtype, the channels that do not rotate are converted too") {
  const buffer<float> angles({1, 1}, {0});
  const buffer<f16> x({2, 4}, {1, 1, 1, 1});
  require_ok(fo::rope(fo::basic_context<target_64>(), fo::heads(x.pointer(), {2, 1, 1, 4}),
                      fo::rope_angles(angles.matrix()), fo::heads(reinterpret_cast<bf16*>(x.pointer()), {2, 1, 1, 4})));
  x.expect_near({1.875}, 0);  // the bits of 1 in bf16, read as f16
}

TEST_CASE("angles of any size are accurate, and those that are not finite give NaN") {
  rope_problem<from_angles> made({{1, is_small_run() ? 64 : 1024, 1, 64}, 32, 1024});
  numbers angles = {0, 1e-30, NAN, HUGE_VAL, -HUGE_VAL, 3e38};
  for (int eighth = -400; eighth <= 400; ++eighth) angles.push_back(eighth * std::atan(1.0));
  while (angles.size() < 32768) angles.push_back(std::exp(made.random.between(-3, 21)) * made.random.between(-1, 1));
  made.cos[0].assign(angles);
  numbers unit(64, 0);
  std::fill_n(unit.begin(), 32, 1);
  made.q.assign(unit);
  require_ok(made.run());
  const numbers y = made.q_out.read();
  double worst = 0;
  for (index_t i = 0; i < made.q.size() / 2; ++i) {
    const double angle = made.cos[0][i];
    const double cos = y[i / 32 * 64 + i % 32];
    const double sin = y[i / 32 * 64 + i % 32 + 32];
    if (std::isnan(cos + sin) == std::isfinite(angle)) worst = HUGE_VAL;
    if (!std::isfinite(angle)) continue;
    const double error = std::max(std::fabs(cos - std::cos(angle)), std::fabs(sin - std::sin(angle)));
    worst = std::max(worst, error - std::fabs(angle) * 0x1p-52);
  }
  CHECK(worst <= 0x1p-23);
}

TEST_CASE("backward agrees with finite differences") {
  for (const bool is_interleaved : {false, true}) {
    rope_spec spec{{2, 3, 2, 11}, 4, 3};
    spec.is_interleaved = is_interleaved;
    spec.is_backward = true;
    rope_problem<from_angles> made(spec);
    require_ok(made.run());
    buffer<float> gradient({1, made.q.size()}, made.q_out.read());
    numbers x = made.random.many_between(made.q.size(), -1, 1);
    check_gradient(gradient, x, [&] { return weighted_sum(made.rotated(x, spec.shape, 1), made.q.values()); });
  }
}

TEST_CASE("a NaN reaches its own pair and no other") {
  for (const index_t pairs : {16, 5}) {
    rope_problem<from_cache> made({{2, 3, 3, 40}, pairs, 3});
    numbers x = made.q.values();
    x[made.q.index(1, 1, 2) + 3] = NAN;
    x[made.q.index(0, 2, 0) + 37] = NAN;
    made.q.assign(x);
    made.run_and_verify();
  }
}

TEST_CASE("the bits depend on neither the alignment nor the batch") {
  const auto result = [](index_t tokens, index_t offset) {
    rope_spec spec{{1, tokens, 3, 32}, 16, 40};
    spec.place = heads_placement{{0, 1, 2}, offset};
    rope_problem<from_angles> made(spec);
    made.q.assign(random_source(1).many_between(96, -1, 1));
    made.cos[0].assign(random_source(2).many_between(48, -99, 99));
    require_ok(made.run());
    numbers y = made.q_out.read();
    y.resize(std::size_t{3} * 96);
    return y;
  };
  CHECK(result(3, 0) == result(40, 0));
  for (const index_t offset : {1, 2}) CHECK(result(3, 0) == result(3, offset));
}

TEST_CASE("each tensor in turn may be moved by one, two or four elements") {
  for (int chosen = 0; chosen < 12; ++chosen) {
    rope_problem<from_cache> made({{2, 3, 2, 32}, 16, 3, 2});
    heads_tensor* const all[] = {&made.q, &made.k, &made.q_out, &made.k_out};
    heads_tensor& replaced = *all[chosen % 4];
    heads_tensor moved("moved", replaced.type, replaced.shape, {{0, 1, 2}, index_t{1} << (chosen / 4)});
    if (!replaced.values().empty()) moved.assign(replaced.values());
    replaced.view = moved.view;
    require_ok(made.run());
    (&replaced == &made.q_out ? moved : made.q_out).expect(made.rotated(made.q.values(), made.q.shape));
    (&replaced == &made.k_out ? moved : made.k_out).expect(made.rotated(made.k.values(), made.k.shape));
  }
}

TEST_CASE("an input may be broadcast") {
  rope_problem<from_cache> made({{3, 4, 5, 32}, 16, 4});
  heads_tensor shared("shared", dtype::bf16, made.q.shape, {{0, 1, 2}, 0, {}, {true, false, true}});
  shared.assign(made.q.values());
  made.q.view = shared.view;
  require_ok(made.run());
  made.q_out.expect(made.rotated(shared.values(), shared.shape));
}

TEST_CASE("offsets may pass 2^31") {
  for (int axis = 0; axis < 3; ++axis) {
    rope_spec spec{{3, 3, 3, 16}, axis == 1 ? 7 : 8, 3};
    spec.place = heads_placement::far_apart(axis);
    spec.is_q_in_place = true;
    if_memory_allows([&] { rope_problem<from_cache>(spec).run_and_verify(); });
  }
}

TEST_CASE("empty tensors are fine") {
  for (const fo::head_extents shape : {fo::head_extents{0, 2, 2, 16}, {2, 0, 2, 16}, {2, 2, 0, 16}, {2, 2, 2, 0}}) {
    for (const index_t key_heads : {-1, 0, 2})
      rope_problem<from_cache>({shape, shape.size / 2, 2, key_heads}).run_and_verify();
  }
}

TEST_CASE("a position outside the table is reported, and gives NaN") {
  for (const index_t pairs : {8, 3}) {
    const rope_spec plain{{2, 3, 3, 40}, pairs, 4, 1};
    for (const double bad : {-1.0, 4.0, 0x1p31 - 1, -0x1p31, 0x1p32 + 1, 0x1p62, -0x1p63}) {
      INFO("position ", bad);
      rope_spec spec = plain;
      spec.ids = {0, 3, 1, 2, bad, 0};
      spec.id_type = std::fabs(bad) > 0x1p31 ? dtype::i64 : dtype::i32;
      rope_problem<from_cache>(spec).run_and_verify(fo::fault::index_out_of_range);
      rope_problem<two_axes>(spec).run_and_verify(fo::fault::index_out_of_range);
    }
    for (const double bad : {-1.0, 2.0, 0x1p31 - 1}) {
      rope_spec spec = plain;
      spec.first_positions = {1, bad};
      rope_problem<from_angles>(spec).run_and_verify(fo::fault::index_out_of_range);
    }
    rope_spec too_long{{1, 8, 3, 40}, pairs, 4};
    too_long.starts = {0, 2, 8};
    rope_problem<from_cache>(too_long).run_and_verify(fo::fault::index_out_of_range);
  }
}

TEST_CASE("bad starts are reported") {
  rope_spec spec{{1, 9, 2, 16}, 8, 9};
  SUBCASE("bad ends make every token NaN") {
    for (const numbers& starts : {numbers{1, 9}, {-1, 4, 9}, {0, 4, 10}, {0, -0x1p31}, {0, 0x1p31 - 1}, {3}}) {
      spec.starts = starts;
      rope_problem<from_cache>(spec).run_and_verify(fo::fault::sequence_out_of_range);
    }
  }
  SUBCASE("a start that falls makes the tokens around it NaN") {
    for (const numbers& starts : {numbers{0, 6, 3, 9}, {0, 0x1p31 - 1, 9}, {0, 2, -5, 7, 9}}) {
      spec.starts = starts;
      const rope_problem<from_cache> made(spec);
      require_ok(made.run());
      made.env.expect_faults(fo::fault::sequence_out_of_range);
      CHECK(std::isnan(made.q_out.read()[made.q.index(0, 6, 0)]));
      CHECK(made.q_out.guards_intact());
    }
  }
  SUBCASE("also among empty sequences, wherever it is") {
    for (int falling = 2; falling < 30; ++falling) {
      spec.starts.assign(31, 9);
      spec.starts[0] = 0;
      spec.starts[falling] = 8;
      const rope_problem<from_cache> made(spec);
      require_ok(made.run());
      made.env.expect_faults(fo::fault::sequence_out_of_range);
    }
  }
}

template <class Form>
void check_refused(const rope_spec& spec, const std::vector<std::string>& mentions,
                   const std::function<void(rope_problem<Form>&)>& spoil = {}) {
  rope_problem<Form> made(spec);
  if (spoil) spoil(made);
  check_invalid(made.run(), spec.is_backward ? "rope_backward" : "rope", mentions);
  made.expect_nothing_written();
}

TEST_CASE("bad tensors are refused") {
  const rope_spec spec{{2, 4, 4, 16}, 8, 4, 4};
  const auto check = [&](const std::vector<std::string>& mentions, auto spoil) {
    check_refused<from_cache>(spec, mentions, spoil);
  };
  check({"q_out is 2 x 3 x 4 x 16", "2 x 4 x 4 x 16 like q"}, [](auto& made) { made.q_out.view.shape.tokens = 3; });
  check({"k has 1 samples"}, [](auto& made) { made.k.view.shape.batch = made.k_out.view.shape.batch = 1; });
  check({"8 channels"}, [](auto& made) { made.k.view.shape.size = made.k_out.view.shape.size = 8; });
  check({"negative"}, [](auto& made) { made.q.view.shape.heads = made.q_out.view.shape.heads = -1; });
  check({"k ", "null"}, [](auto& made) { made.k.view.data = nullptr; });
  check({"k_out", "not aligned"}, [](auto& made) { ++made.k_out.view.data; });
  check({"q_out", "stride"}, [](auto& made) { made.q_out.view.strides.head = 0; });
  check({"q_out", "overlaps"}, [](auto& made) { made.q_out.view.data = made.q.view.data + 32; });
  check({"q_out", "overlaps"}, [](auto& made) { made.q_out.view = made.k.view; });
  check({"k_out", "overlaps", "q_out"}, [](auto& made) { made.k_out.view = made.q_out.view; });
  check({"overlaps"}, [](auto& made) { made.q_out.view = made.k_out.view = made.k.view = made.q.view; });
  check({"q_out", "same strides"}, [](auto& made) {
    made.q_out.view = made.q.view;
    std::swap(made.q_out.view.strides.token, made.q_out.view.strides.head);
  });
  check({"cos", "overlaps"}, [](auto& made) { made.cos[0].view.data = made.q_out.view.data; });
  check({"sin is 3 x 8", "cos is 4 x 8"}, [](auto& made) { made.sin[0].view.rows = 3; });
  check({"sin", "null"}, [](auto& made) { made.sin[0].view.data = nullptr; });
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
  check_refused<narrowing>(spec, {"element size"}, [](auto& made) { made.q_out.view = made.q.view; });
#endif
}

TEST_CASE("tables and positions that do not fit are refused") {
  rope_spec spec{{2, 4, 1, 17}, 9, 4};
  spec.is_backward = true;
  check_refused<from_angles>(spec, {"9 columns", "dy", "17"});
  spec.pairs = 5;
  check_refused<two_axes>(spec, {"5 columns", "4 channels"});
  spec.pairs = 4;
  check_refused<two_axes>(spec, {"width is 0"}, [](auto& made) { made.width = 0; });
  check_refused<two_axes>(spec, {"width is 2"}, [](auto& made) { made.width = 2; });
  check_refused<two_axes>(spec, {"column table 3"},
                          [](auto& made) { made.cos[1].view.cols = made.sin[1].view.cols = 3; });
  spec.positions = 3;
  check_refused<from_angles>(spec, {"4 tokens", "3 positions"});
  spec.ids.assign(12, 0);
  check_refused<from_angles>(spec, {"positions is 3 x 4"});
  spec.ids.resize(8);
  check_refused<from_angles>(spec, {"positions is 2 x 3"}, [](auto& made) { made.ids.view.cols = 3; });
  check_refused<from_angles>(spec, {"positions is null"}, [](auto& made) { made.ids.view.data = nullptr; });
  spec.first_positions = {0, 0, 0};
  check_refused<from_angles>(spec, {"combined"});
  spec.ids.clear();
  check_refused<from_angles>(spec, {"first_positions has 3", "2 sequences"});
  spec.starts = {0, 1, 2, 4};
  check_refused<from_angles>(spec, {"2 samples", "starts"});
  spec.shape.batch = 1;
  check_refused<from_angles>(spec, {"starts is empty"}, [](auto& made) { made.starts.view.cols = 0; });
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("a captured call replays with the positions that the device then holds") {
  rope_spec spec{{1, 50, 6, 64}, 32, 64, 2};
  spec.starts = {0, 10, 50};
  spec.first_positions = {0, 0};
  rope_problem<from_cache> made(spec);
  const gpu_stream stream;
  made.env.stream = stream.handle();
  const gpu_graph graph(stream, [&] { require_ok(made.run()); });
  CHECK(graph.has_only_kernels_and_fills());
  made.expect_nothing_written();
  for (const double step : {1, 7, 14}) {
    made.starts.assign({0, 2 * step, 50 - step});
    made.first_positions.assign({step, 2 * step});
    graph.replay();
    made.verify();
  }
}

#endif

TEST_SUITE("huge") {
  TEST_CASE("more than 2^31 tokens") {
    if (!on_gpu) return;  // minutes on the host back end
    if_memory_allows([] {
      const index_t batch = (index_t{1} << 30) + 5;
      const repeating_buffer<bf16> x(4 * batch, {1, 2});
      const buffer<bf16> cos({2, 1}, {1, 0});
      const buffer<bf16> sin({2, 1}, {0, 1});
      const auto heads = fo::heads(x.data(), {batch, 2, 1, 2});
      require_ok(fo::rope(fo::basic_context<target_64>(), heads, fo::rope_cos_sin(cos.matrix(), sin.matrix()), heads));
      x.expect({1, 2, -2, 1}, 0);
    });
  }
}

}  // namespace
}  // namespace fusedops_test
