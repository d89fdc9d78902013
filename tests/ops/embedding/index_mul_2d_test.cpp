// index_mul_2d, index_mul_2d_backward and index_mul_2d_double_backward.
#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "indexed_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/finite_differences.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

enum results : unsigned { with_y = 1, with_dtable = 2, with_dx = 4, with_ddy = 8 };

struct product_types {
  int order;  ///< of the derivative
  unsigned wanted;
  dtype index, table, per_row, dtable;
};

class product_problem : public indexed_problem {
 public:
  product_problem(const problem_spec& spec, const product_types& types, index_t token_count)
      : indexed_problem(spec, types.index, token_count),
        order(types.order),
        table(input("table", role::table, types.table, {tokens, cols})),
        x(input("x", role::matrix, types.per_row)),
        dy(input("dy", role::matrix, types.per_row, order >= 1)),
        ddtable(input("ddtable", role::table, types.table, {tokens, cols}, order == 2)),
        ddx(input("ddx", role::matrix, types.per_row, order == 2)),
        y(result("y", types, with_y)),
        dx(result("dx", types, with_dx)),
        ddy(result("ddy", types, with_ddy)),
        dtable(output("dtable", role::table, types.dtable, {tokens, cols}, (types.wanted & with_dtable) != 0)) {
    options.accumulate = use() == usage::mixed && random.one_in(2);
  }

  void draw_inputs() override {
    draw_indices();
    for (operand* each : {&table, &x, &dy, &ddtable, &ddx}) draw(*each, -1, 1);
    if (options.accumulate) draw(dtable, -4, 4);
  }

  /// Backward differentiates forward, and double backward differentiates backward.
  void compare_with_finite_differences() const {
    numbers at_table = table.values();
    numbers at_x = x.values();
    numbers at_dy = dy.values();
    const auto objective = [&] {
      if (order == 1) return weighted_sum(product(at_table, at_x), at_dy);
      return weighted_sum(sums(at_dy, at_x), ddtable.values()) + weighted_sum(product(at_table, at_dy), ddx.values());
    };
    check_gradient(dtable, at_table, objective);
    check_gradient(dx, at_x, objective);
    if (order == 2) check_gradient(ddy, at_dy, objective);
  }

 protected:
  const int order;
  operand &table, &x, &dy, &ddtable, &ddx, &y, &dx, &ddy, &dtable;
  fo::index_mul_2d_backward_options options;

  void compare_outputs() const override {
    if (y.exists()) y.expect(product(table.values(), x.values()));
    if (dx.exists()) dx.expect(product((order == 1 ? table : ddtable).values(), dy.values()));
    if (dtable.exists()) dtable.expect(sums(dy.values(), (order == 1 ? x : ddx).values()));
    if (!ddy.exists()) return;
    expectation both = product(ddtable.values(), x.values());
    const expectation second = product(table.values(), ddx.values());
    for (std::size_t i = 0; i < both.size(); ++i) both[i] = both[i] + second[i];
    ddy.expect(both);
  }

 private:
  operand& result(const char* name, const product_types& types, unsigned flag) {
    if ((types.wanted & flag) == 0) return output(name, role::matrix, types.per_row, false);
    return output_or(name, types.per_row, {&x, &dy, &ddx});
  }

  [[nodiscard]] expectation product(const numbers& per_token, const numbers& per_row) const {
    expectation values = gathered(per_token);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = values[i] * per_row[i];
    return values;
  }

  [[nodiscard]] expectation sums(const numbers& a, const numbers& b) const {
    std::vector<bounded_sum> all(dtable.size());
    for (index_t i = 0; options.accumulate && i < dtable.size(); ++i) all[i] += dtable[i];
    for (index_t row = 0; row < rows; ++row) {
      for (index_t col = 0; is_token(indices[row]) && col < cols; ++col) {
        all[static_cast<index_t>(indices[row]) * cols + col] += bounded(a[row * cols + col]) * b[row * cols + col];
      }
    }
    return totals(all);
  }
};

template <int Order, unsigned Wanted, class Index, class Table, class T, class DTable = Table, index_t Tokens = 0,
          class Passing = as_views<>>
struct product : product_problem {
  explicit product(const problem_spec& spec)
      : product_problem(spec, {Order, Wanted, dtype_of<Index>, dtype_of<Table>, dtype_of<T>, dtype_of<DTable>},
                        Tokens) {}

  template <class Context>
  fo::status call(Context& ctx, [[maybe_unused]] environment& env) const {
    using width = typename Passing::width;
    const auto rows_of = table.as_matrix<Table>();
    const auto factors = x.as_matrix<T>();
    const auto chosen = indices.as_vector<Index>();
    if constexpr (Order == 0) {
      return fo::index_mul_2d<width>(ctx, rows_of, factors, chosen, Passing::template out<T>(y));
    } else if constexpr (Order == 1) {
      const auto run = [&](auto... arguments) {
        env.lend_workspace(ctx, fo::index_mul_2d_backward_workspace_bytes(ctx, arguments...));
        return fo::index_mul_2d_backward<width>(ctx, arguments...);
      };
      return run(dy.as_matrix<T>(), rows_of, factors, chosen, optional<with_dtable, DTable>(dtable),
                 optional<with_dx, T>(dx), options);
    } else {
      const auto run = [&](auto... arguments) {
        env.lend_workspace(ctx, fo::index_mul_2d_double_backward_workspace_bytes(ctx, arguments...));
        return fo::index_mul_2d_double_backward<width>(ctx, arguments...);
      };
      return run(ddtable.as_matrix<Table>(), ddx.as_matrix<T>(), dy.as_matrix<T>(), rows_of, factors, chosen,
                 optional<with_ddy, T>(ddy), optional<with_dtable, DTable>(dtable), optional<with_dx, T>(dx), options);
    }
  }

 private:
  template <unsigned Flag, class Element>
  static auto optional([[maybe_unused]] const operand& given) {
    if constexpr ((Wanted & Flag) != 0) {
      return given.as_matrix<Element>();
    } else {
      return fo::none;
    }
  }
};

constexpr const char* backward = "index_mul_2d_backward";
constexpr const char* double_backward = "index_mul_2d_double_backward";

template <index_t Tokens = 0>
using half_backward = product<1, with_dtable | with_dx, std::int64_t, f16, f16, float, Tokens>;
using float_backward = product<1, with_dtable | with_dx, std::uint8_t, float, float>;
template <index_t Tokens = 0>
using float_double_backward = product<2, with_ddy | with_dtable | with_dx, std::int32_t, float, float, float, Tokens>;

/// The generic cases take every variant through rows far wider than this op sees, so these get only narrow ones.
variant_list other_variants() {
  return variant_list()
      .add<float_backward>(backward, "float with uint8 indices", lanes_64{})
      .add<product<1, with_dx, std::int32_t, float, bf16>>(backward, "bf16 by float, only dx", lanes_64{})
      .add<product<2, with_dtable, std::int64_t, bf16, bf16>>(double_backward, "bf16, only dtable", lanes_32{})
      .add<product<2, with_ddy, std::int64_t, f16, f16>>(double_backward, "f16, only ddy", lanes_32{});
}

variant_list all_variants() {
  variant_list all = variants_under_test();
  for (const variant& each : other_variants()) all.push_back(each);
  return all;
}

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<product<0, with_y, std::int64_t, bf16, f16>>("index_mul_2d", "f16 by bf16 with int64 indices", lanes_64{})
      .add<half_backward<>>(backward, "f16 to float with int64 indices", lanes_32{})
      .add<float_double_backward<>>(double_backward, "float with int32 indices", lanes_64{});
}

TEST_CASE("other types, and outputs that are left out") { check_widths(other_variants(), {1, 12, 64, 67, 520}); }

TEST_CASE("a call without dtable needs no workspace") {
  other_variants()[1].with({9, 64}, [](problem& made) {
    environment env;
    made.run_and_verify(env);
    CHECK(env.asked_bytes() == 0);
  });
}

TEST_CASE("both gradients match finite differences") {
  for (const variant& each : variant_list()
                                 .add<float_backward>(backward, "float", lanes_64{})
                                 .add<float_double_backward<>>(double_backward, "float", lanes_64{})) {
    each.with({9, 5}, [](problem& made) {
      made.run_and_verify();
      static_cast<product_problem&>(made).compare_with_finite_differences();
    });
  }
}

TEST_CASE("tables around the sizes at which the sort needs another bit, with skewed and uniform indices") {
  for (const variant& each : variant_list()
                                 .add<half_backward<1>>(backward, "1 token", lanes_32{})
                                 .add<half_backward<256>>(backward, "256 tokens", lanes_32{})
                                 .add<float_double_backward<255>>(double_backward, "255 tokens", lanes_64{})) {
    for (std::uint64_t seed = 0; seed < (is_small_run() ? 2 : 6); ++seed) {
      each.check({seed % 3 == 0 ? 5001 : 700, seed % 2 == 0 ? 16 : 3, usage::mixed, arrangement::dense, seed});
    }
  }
}

// In place, a position that is visited twice is as wrong as one that is missed.
TEST_CASE("each position is written once, wherever those of a token or of bad indices start and end among the runs") {
  for (const variant& each : variant_list().add<half_backward<>>(backward, "f16", lanes_32{})) {
    each.with({130, 8, usage::in_place}, [](problem& made) {
      for (const int before : {0, 1, 31, 32, 33}) {
        for (const int own : {0, 1, 31, 32, 33, 64, 65, 97}) {
          const double rest = (before + own) % 3 == 0 ? 2 : -1;
          INFO(before, " positions before the token's ", own, ", and the others have ", rest);
          numbers indices(130, rest);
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

TEST_CASE("an index that is no token sets the fault word, gives rows of NaN, and adds nothing to dtable") {
  for (const variant& each : all_variants()) {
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
  const buffer<f16> x({2, 8}, {1});
  const buffer<f16> dx({2, 8}, {1});
  const auto table = fo::matrix(static_cast<f16*>(nullptr), 0, 8);
  const auto dtable = fo::matrix(static_cast<float*>(nullptr), 0, 8);
  environment env;
  fo::basic_context<target_32> ctx;
  env.lend_workspace(ctx, fo::index_mul_2d_backward_workspace_bytes(ctx, x.matrix(), table, x.matrix(),
                                                                    indices.vector(), dtable, dx.matrix()));
  require_ok(fo::index_mul_2d_backward(ctx, x.matrix(), table, x.matrix(), indices.vector(), dtable, dx.matrix()));
  dx.expect_near({NAN}, 0);
}

TEST_CASE("a table is never written in place, and its gradients have its rows") {
  other_variants()[0].with({3, 8}, [](problem& made) {
    const spoiler dtable{backward, made, made["dtable"]};
    for (const char* other : {"table", "x", "dy"}) dtable.check_refused(made[other].view, {"overlaps"});
    dtable.check_refused({made["dtable"].view.data, 2, 8, 8}, {"2 x 8", "3 x 8"});
  });
  variants_under_test()[2].with({3, 8}, [](problem& made) {
    spoiler{double_backward, made, made["ddtable"]}.check_refused({made["ddtable"].view.data, 2, 8, 8}, {"2 x 8"});
  });
}

TEST_CASE("fixed_width, and a user's own output") {
  using fixed = product<1, with_dtable, std::int32_t, f16, f16, f16, 0, at_fixed_width<64>>;
  using own_output = product<0, with_y, std::int32_t, float, float, float, 0, as_user_types>;
  check_fixed_width(variant_list().add<fixed>(backward, "f16, only dtable", lanes_64{}), 64);
  check_widths(variant_list().add<own_output>("index_mul_2d", "user type", lanes_32{}), {1, 40, 1001});
}

}  // namespace fusedops_test
