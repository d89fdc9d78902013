#include <support/promises/arguments.hpp>
#include <support/promises/runs.hpp>

#include "batch_norm_problem.hpp"
#include "known_answers.hpp"

namespace fusedops_test {
namespace {

using form = batch_norm_variant;

/// Each layout has forward and backward, with and without a residual, and with packs of eight and of four.
const std::vector<form>& forms() {
  static const std::vector<form> all = {
      form::of<forward_form<false, bf16, float, float, bf16>, target_32>("bf16 rows"),
      form::of<backward_form<false, bf16, bf16, float, bf16, float>, target_64>("bf16 rows"),
      form::of<forward_form<true, float, float, float, float>, target_32>("float planes"),
      form::of<backward_form<true, float, float, float, float, float>, target_64>("float planes"),
      form::of<forward_form<true, f16, f16, f16, f16, f16>, target_64>("f16 planes with a residual"),
      form::of<backward_form<false, f16, float, bf16, f16, bf16, f16>, target_32>("mixed rows through a ReLU"),
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      form::of<forward_form<false, float, bf16, float, bf16, f16>, target_64>("mixed rows with a residual"),
      form::of<backward_form<true, bf16, bf16, bf16, bf16, float, bf16>, target_32>("bf16 planes through a ReLU"),
#endif
  };
  return all;
}

/// Layouts and options take turns. A small run gives each shape to one form in three.
void check_shapes(bool in_planes, const std::vector<channel_shape>& shapes) {
  std::uint64_t seed = 0;
  std::size_t turn = 0;
  for (const form& each : forms()) {
    if (each.in_planes != in_planes) continue;
    ++turn;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (is_small_run() && (i + turn) % 3 != 0) continue;
      const auto layout = (i + turn) % 2 == 0 ? arrangement::padded : arrangement::scattered;
      seed += 2;
      each.check({shapes[i], usage::mixed, arrangement::dense, seed});
      each.check({shapes[i], usage::mixed, layout, seed + 1, in_planes && (i + turn) % 4 < 2});
    }
  }
}

/// Aligned and not, and in planes both short and long.
template <class Test>
void for_each_kind_of_call(Test test) {
  for (const form& each : forms()) {
    if (is_small_run() && &each - forms().data() >= 4) break;
    each.with({each.in_planes ? channel_shape{9, 8, 49} : channel_shape{130, 24, 1}}, test);
    each.with({each.in_planes ? channel_shape{2, 3, 2061} : channel_shape{37, 77, 1}, usage::plain,
               arrangement::scattered, 1},
              test);
  }
}

}  // namespace

variant_list variants_under_test() {
  variant_list on_matrices;
  for (const form& each : forms()) {
    if (!each.in_planes) on_matrices.push_back(each.on_matrices);
  }
  return on_matrices;
}

TEST_CASE("channels-last: narrow and wide, folded in one tile and in several, and one row") {
  check_shapes(false, {{1, 8, 1},
                       {2, 1, 1},
                       {4104, 1, 1},
                       {1000, 3, 1},
                       {1001, 3, 1},
                       {333, 12, 1},
                       {700, 24, 1},
                       {72, 33, 1},
                       {290, 64, 1},
                       {40, 255, 1},
                       {101, 264, 1},
                       {14, 1030, 1},
                       {3, 2048, 1}});
}

TEST_CASE("channels-last: rows that folding leaves over") { check_shapes(false, {{11003, 3, 1}, {443, 75, 1}}); }

TEST_CASE("short planes: packs straddle channels, and channels straddle tiles") {
  check_shapes(true, {{5, 16, 1},
                      {3, 300, 1},
                      {33, 40, 2},
                      {7, 5, 7},
                      {100, 8, 49},
                      {13, 24, 49},
                      {2, 72, 49},
                      {4, 3, 49},
                      {9, 6, 196},
                      {1, 9, 64},
                      {50, 1, 16},
                      {4, 8, 1225}});
}

TEST_CASE("long planes: a block has one channel") {
  check_shapes(true, {{1, 1, 2048}, {35, 2, 784}, {3, 3, 3136}, {2, 3, 2209}, {1, 2, 20001}, {70, 2, 257}});
}

TEST_CASE("enough lines for several rounds of blocks" * doctest::skip(is_small_run())) {
  // A GPU has too many multiprocessors for a reference; the repeating tensors do this there.
  forms()[0].check({{10001, 33, 1}, usage::plain, arrangement::scattered, 1});
  forms()[3].check({{40, 2, 1801}, usage::plain, arrangement::scattered, 2, true});
}

TEST_CASE("random shapes") {
  random_source random(7);
  const auto extent = [&](double log_limit) { return static_cast<index_t>(std::exp2(random.between(0, log_limit))); };
  for (const form& each : forms()) {
    for (int i = 0; i < (is_small_run() ? 1 : 10); ++i) {
      const index_t size = each.in_planes ? extent(9) * (random.one_in(2) ? 4 : 1) : 1;
      const index_t channels = extent(each.in_planes ? 3 : 6) * (random.one_in(2) ? 8 : 1);
      each.check({{1 + random.below(2 + 8000 / (size * channels)), channels, size},
                  usage::mixed,
                  static_cast<arrangement>(random.below(3)),
                  static_cast<std::uint64_t>(random.below(1000000)),
                  each.in_planes && channels < 20 && random.one_in(3)});
    }
  }
}

TEST_CASE("in place") {
  std::uint64_t seed = 0;
  for (const form& each : forms()) {
    const channel_shape shape = each.in_planes ? channel_shape{3, 2, 2400} : channel_shape{50, 88, 1};
    each.check({shape, usage::in_place, arrangement::dense, ++seed});
    each.check({shape, usage::in_place, arrangement::scattered, ++seed});
  }
}

TEST_CASE("without elements the running statistics stay, and the gradients are zero") {
  for (const form& each : forms()) {
    each.check({{0, 5, each.in_planes ? 4 : 1}});
    each.check({{3, 0, each.in_planes ? 4 : 1}});
    if (each.in_planes) each.check({{3, 5, 0}});
  }
}

TEST_CASE("ranks with unequal and no samples get the results of the whole batch") {
  std::uint64_t seed = 0;
  for (const form& each : forms()) {
    for (const std::vector<index_t>& ranks : {std::vector<index_t>{0, 17, 1, 0, 8}, {26}}) {
      if (is_small_run() && ranks.size() == 1) continue;
      ++seed;
      batch_norm_spec spec({26, 12, each.in_planes ? 49 : 1}, usage::mixed, static_cast<arrangement>(seed % 3), seed);
      spec.ranks = ranks;
      each.check(spec);
    }
  }
}

TEST_CASE("each operand in turn is moved by one element, or has a stride of its own" * doctest::skip(is_small_run())) {
  for (const form& each : forms()) {
    batch_norm_spec spec(each.in_planes ? channel_shape{3, 2, 16} : channel_shape{3, 32, 1});
    const problem_pointer model = each.construct(spec);
    for (const operand* odd : model->operands()) {
      spec.operands.odd_operand = odd->name;
      for (const oddity kind :
           {oddity::shifted, oddity::wider_stride, oddity::odd_stride, oddity::zero_stride, oddity::huge_stride}) {
        if (kind != oddity::shifted && (!odd->has_stride() || (kind == oddity::zero_stride && odd->is_written)))
          continue;
        spec.operands.odd = kind;
        if_memory_allows([&] { each.check(spec); });
      }
    }
  }
}

TEST_CASE("a NaN in any input reaches exactly the results that depend on it") {
  random_source random(1);
  for (const form& each : forms()) {
    // The seeds draw training and evaluation, with and without the ReLU.
    for (std::uint64_t seed = 0; seed < (is_small_run() ? 1 : 4); ++seed) {
      each.with({{8, 3, each.in_planes ? 5 : 1}, usage::mixed, arrangement::dense, seed}, [&](problem& made) {
        for (operand* input : made.operands()) {
          if (!input->is_read || (is_small_run() && !input->has_stride())) continue;
          check_nan_in(made, *input, random.below(input->size()));
        }
      });
    }
  }
}

TEST_CASE("every run gives the same bits, whatever the workspace holds") {
  for_each_kind_of_call(check_same_bits);
  if (!on_gpu || is_small_run()) return;
  for (const form& each : forms()) {
    each.with({each.in_planes ? channel_shape{32, 64, 784} : channel_shape{25088, 64, 1}}, check_same_bits);
  }
}

TEST_CASE("a workspace one byte short is refused") { for_each_kind_of_call(check_short_workspace); }

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a captured call replays with the values that the device then holds") {
  for_each_kind_of_call(check_graph_replays);
}

TEST_CASE("a call waits for earlier work on its stream") { for_each_kind_of_call(check_stream_order); }
#endif

TEST_CASE("several threads can call at once") {
  std::vector<problem_pointer> problems(4);
  for (int i = 0; i < 4; ++i) {
    problems[i] = forms()[i].construct({{20, 16, forms()[i].in_planes ? 9 : 1}});
    problems[i]->draw_inputs();
  }
  check_calls_at_once(problems);
}

}  // namespace fusedops_test
