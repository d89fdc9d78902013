// What the skeletons promise to a user's input and output, beyond the right values.
#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "support/random.hpp"
#include "support/statuses.hpp"
#include "support/targets.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

constexpr int block_cols = 16;

/// Counts each element's first reads, and then spoils the source, as an in-place residual does.
struct consuming_input {
  using value_type = float;
  fo::matrix_view<float> source, kept, reads;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {source.rows, source.cols}; }

  void declare(fo::operands& call, const char* name) const {
    call.writes(name, source);
    call.writes("kept", kept);
    call.writes("reads", reads);
  }

  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::pack<float, Site::size> load(const Site& at) const {
    return user_input<float>{source}.load(at);
  }

  template <class Site>
  FUSEDOPS_DEVICE void after_load(const Site& at, const fo::pack<float, Site::size>& loaded) const {
    fo::store_pack(kept, at, loaded);
    for (int i = 0; i < at.count; ++i) {
      source.data[at.row * source.stride + at.col + i] = 0;
      reads.data[at.row * reads.stride + at.col + i] += 1;
    }
  }

  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::pack<float, Site::size> reload(const Site& at) const {
    return fo::load_pack(kept, at);
  }
};

/// Stores the largest magnitude of each block of columns, as a quantizing output finds it: by shuffles among lanes.
struct block_amax_output {
  fo::matrix_view<float> values, amax;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {values.rows, values.cols}; }

  void declare(fo::operands& call, const char* name) const {
    call.writes(name, values);
    call.writes_elements("amax", fo::vector(amax.data, amax.rows * amax.cols));
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const fo::floats<Site::size>& results) const {
    fo::store_pack(values, at, fo::to_pack<float>(results));
    float largest = 0;
    for (int i = 0; i < at.count; ++i) largest = fmaxf(largest, fabsf(results[i]));
    for (int distance = 1; distance < block_cols / Site::size; distance *= 2) {
      largest = fmaxf(largest, fo::device::shuffle(largest, fo::device::thread_index() ^ distance));
    }
    if (at.count > 0 && at.col % block_cols == 0) amax.data[at.row * amax.stride + at.col / block_cols] = largest;
  }
};

/// `call(ctx, input, output)` must map positive inputs to positive results, and a spoiled input to zero.
template <class Call>
void check_contract(Call call) {
  random_source random(1);
  for (const index_t cols : {64, 77, 1000, 4096, 4099, 20000, 70001, on_gpu ? 600000 : 70000}) {
    for_each_context(usual_targets{}, [&](const auto& ctx) {
      INFO("columns: ", cols);
      const fo::extents shape{cols < 5000 ? 3 : 1, cols};
      const index_t blocks = (cols + block_cols - 1) / block_cols;
      const buffer<float> source(shape, random.many_between(shape.rows * cols, 1, 2));
      const buffer<float> kept(shape);
      const buffer<float> reads(shape, {0});
      const buffer<float> values(shape);
      const buffer<float> amax({shape.rows, blocks});
      require_ok(call(ctx, consuming_input{source.matrix(), kept.matrix(), reads.matrix()},
                      block_amax_output{values.matrix(), amax.matrix()}));
      reads.expect_near({1}, 0);
      kept.expect(exactly(source.values()));

      const numbers results = values.read();
      CHECK(std::all_of(results.begin(), results.end(), [](double result) { return result > 0; }));
      numbers largest(amax.size());
      for (index_t i = 0; i < values.size(); ++i) {
        double& of_block = largest[i / cols * blocks + i % cols / block_cols];
        of_block = std::max(of_block, results[i]);
      }
      amax.expect(exactly(largest));
    });
  }
}

}  // namespace

TEST_CASE("a row op reads each element first once, and neighbouring lanes store neighbouring packs") {
  check_contract([](const auto& ctx, const consuming_input& x, const block_amax_output& y) {
    return fo::rms_norm(ctx, x, fo::none, y);
  });
}

TEST_CASE("an element-wise op does the same") {
  check_contract([](const auto& ctx, const consuming_input& gate, const block_amax_output& y) {
    const buffer<float> ones({1, gate.source.cols}, {1});
    return fo::swiglu(ctx, gate, fo::matrix(ones.pointer(), gate.source.rows, gate.source.cols, 0), y);
  });
}

TEST_CASE("what a user's type declares is checked like any operand") {
  const buffer<float> source({2, 64}, {1});
  const buffer<float> other({2, 64});
  const fo::matrix_view<float> missing(nullptr, 2, 64, 64);
  const block_amax_output y{other.matrix(), {}};
  check_invalid(fo::rms_norm(fo::context(), consuming_input{source.matrix(), missing, missing}, fo::none, y),
                "rms_norm", {"kept is null"});
  source.expect_unchanged();
  other.expect_unchanged();
}

}  // namespace fusedops_test
