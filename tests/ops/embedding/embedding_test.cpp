// embedding and embedding_backward.
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>

#include "indexed_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/finite_differences.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

class gather_problem : public indexed_problem {
 public:
  gather_problem(const problem_spec& spec, dtype index, dtype weight_type, dtype y_type)
      : indexed_problem(spec, index, 0),
        weight(input("weight", role::table, weight_type, {tokens, cols})),
        y(output("y", role::matrix, y_type)) {}

  void draw_inputs() override {
    draw_indices();
    draw(weight, -4, 4);
  }

 protected:
  operand &weight, &y;

  void compare_outputs() const override { y.expect(gathered(weight.values())); }
};

class scatter_problem : public indexed_problem {
 public:
  scatter_problem(const problem_spec& spec, dtype index, dtype dy_type, dtype dweight_type, index_t token_count)
      : indexed_problem(spec, index, token_count),
        dy(input("dy", role::matrix, dy_type)),
        dweight(output("dweight", role::table, dweight_type, {tokens, cols})) {
    if (use() == usage::mixed) options = {random.one_in(3) ? random.below(2) * (tokens - 1) : -1, random.one_in(2)};
  }

  void draw_inputs() override {
    draw_indices();
    draw(dy, -1, 1);
    if (options.accumulate) draw(dweight, -4, 4);
  }

  void compare_with_finite_differences() const {
    numbers table(dweight.size());
    check_gradient(dweight, table, [&] { return weighted_sum(gathered(table), dy.values()); });
  }

 protected:
  operand &dy, &dweight;
  fo::embedding_backward_options options;

  void compare_outputs() const override {
    std::vector<bounded_sum> sums(dweight.size());
    for (index_t i = 0; options.accumulate && i < dweight.size(); ++i) sums[i] += dweight[i];
    for (index_t row = 0; row < rows; ++row) {
      const auto token = static_cast<index_t>(indices[row]);
      if (!is_token(indices[row]) || token == options.padding_idx) continue;
      for (index_t col = 0; col < cols; ++col) sums[token * cols + col] += dy[row * cols + col];
    }
    dweight.expect(totals(sums));
  }
};

template <class Index, class Weight, class Y, class Passing = as_views<>>
struct gather : gather_problem {
  explicit gather(const problem_spec& spec) : gather_problem(spec, dtype_of<Index>, dtype_of<Weight>, dtype_of<Y>) {}

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return fo::embedding<typename Passing::width>(ctx, indices.as_vector<Index>(), weight.as_matrix<Weight>(),
                                                  Passing::template out<Y>(y));
  }
};

template <class Index, class T, class Gradient, index_t Tokens = 0, class Width = fo::any_width>
struct scatter : scatter_problem {
  explicit scatter(const problem_spec& spec)
      : scatter_problem(spec, dtype_of<Index>, dtype_of<T>, dtype_of<Gradient>, Tokens) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto source = dy.as_matrix<T>();
    const auto target = dweight.as_matrix<Gradient>();
    env.lend_workspace(
        ctx, fo::embedding_backward_workspace_bytes(ctx, source, indices.as_vector<Index>(), target, options));
    return fo::embedding_backward<Width>(ctx, source, indices.as_vector<Index>(), target, options);
  }
};

constexpr const char* backward = "embedding_backward";

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<gather<std::int64_t, bf16, bf16>>("embedding", "bf16 with int64 indices")
      .add<gather<std::uint8_t, float, f16>>("embedding", "float to f16 with uint8 indices")
      .add<scatter<std::int64_t, bf16, float>>(backward, "bf16 to float with int64 indices")
      .add<scatter<std::int32_t, f16, f16>>(backward, "f16 with int32 indices")
      .add<scatter<std::uint8_t, float, bf16>>(backward, "float to bf16 with uint8 indices");
}

TEST_CASE("the gradient matches finite differences") {
  for (const variant& each : variant_list().add<scatter<std::int64_t, bf16, float>>(backward, "bf16 to float")) {
    each.with({9, 5}, [](problem& made) {
      made.run_and_verify();
      static_cast<scatter_problem&>(made).compare_with_finite_differences();
    });
  }
}

TEST_CASE("vocabularies around the sizes at which the sort needs another bit, with skewed and uniform indices") {
  for (const variant& each : variant_list()
                                 .add<scatter<std::int32_t, f16, f16, 1>>(backward, "1 token")
                                 .add<scatter<std::uint8_t, float, bf16, 256>>(backward, "256 tokens")
                                 .add<scatter<std::int64_t, bf16, float, 255>>(backward, "255 tokens")
                                 .add<scatter<std::int64_t, bf16, float, 65536>>(backward, "65536 tokens")) {
    for (std::uint64_t seed = 0; seed < (is_small_run() ? 2 : 6); ++seed) {
      each.check({seed % 3 == 0 ? 20001 : 1000, seed % 2 == 0 ? 8 : 3, usage::mixed, arrangement::dense, seed});
    }
  }
}

TEST_CASE("a token's positions start and end anywhere among the sorted ones") {
  for (const variant& each : variant_list().add<scatter<std::int64_t, bf16, float>>(backward, "bf16 to float")) {
    each.with({130, 8}, [](problem& made) {
      for (const int before : {0, 1, 31, 32, 33}) {
        for (const int own : {0, 1, 31, 32, 33, 63, 64, 65, 96, 97}) {
          INFO(before, " positions before the token's ", own);
          numbers indices(130, 2);
          std::fill_n(indices.begin(), own, 1);
          std::fill_n(indices.rbegin(), before, 0);
          made["indices"].assign(indices);
          made.restore();
          made.run_and_verify();
        }
      }
    });
  }
}

TEST_CASE("an index that is no token sets the fault word, and gives a row of NaN or no gradient") {
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const index_t cols : {40, 43}) {
      each.with({70, cols}, [](problem& made) {
        operand& indices = made["indices"];
        for (const double bad : bad_indices(indices.type, 3)) {
          INFO("index ", bad);
          indices.assign({bad, 2, bad, bad, 0});
          made.restore();
          made.run_and_verify();
        }
      });
    }
  }
}

TEST_CASE("in an empty table every index is bad, and a context needs no fault word") {
  const buffer<std::int64_t> indices({1, 2}, {0});
  const buffer<bf16> y({2, 8}, {1});
  require_ok(fo::embedding(fo::context(), indices.vector(), fo::matrix(static_cast<bf16*>(nullptr), 0, 8), y.matrix()));
  y.expect_near({NAN}, 0);
}

TEST_CASE("a padding_idx that is no token is refused, and so is a table that is its own output") {
  const buffer<std::int32_t> indices({1, 2}, {0});
  const buffer<f16> dy({2, 8}, {1});
  const buffer<f16> dweight({2, 8});
  const fo::context ctx;
  for (const index_t padding : {-2, 2}) {
    check_invalid(fo::embedding_backward(ctx, dy.matrix(), indices.vector(), dweight.matrix(), {padding}), backward,
                  {text("padding_idx is %ld", padding)});
  }
  check_invalid(fo::embedding_backward(ctx, dy.matrix(), indices.vector(), dy.matrix()), backward, {"overlaps"});
  dweight.expect_unchanged();
  dy.expect_unchanged();
}

TEST_CASE("fixed_width") {
  check_fixed_width(variant_list()
                        .add<gather<std::int32_t, f16, f16, at_fixed_width<64>>>("embedding", "f16")
                        .add<scatter<std::int32_t, f16, f16, 0, fo::fixed_width<64>>>(backward, "f16"),
                    64);
}

TEST_CASE("a user's own output") {
  check_widths(variant_list().add<gather<std::int32_t, f16, float, as_user_types>>("embedding", "user type"),
               {1, 40, 1001});
}

TEST_SUITE("huge") {
  TEST_CASE("the last row of a table of more than 2^31 elements") {
    if_memory_allows([] {
      const index_t tokens = 524289;
      const repeating_buffer<f16> table(tokens * 4096, {0});
      const buffer<std::int32_t> indices({1, 2}, {tokens - 1});
      const buffer<f16> y({2, 4096}, {1});
      environment env;
      fo::context ctx = env.context();
      env.lend_workspace(ctx,
                         fo::embedding_backward_workspace_bytes(ctx, y.matrix(), indices.vector(), table.matrix(4096)));
      require_ok(fo::embedding_backward(ctx, y.matrix(), indices.vector(), table.matrix(4096)));
      table.expect({2}, 0, (tokens - 1) * 4096);
      require_ok(fo::embedding<fo::fixed_width<4096>>(ctx, indices.vector(), table.matrix(4096), y.matrix()));
      y.expect_near({2}, 0);
    });
  }
}

}  // namespace fusedops_test
