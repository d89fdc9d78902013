// Runs variants over lists of widths.
#pragma once

#include "variant.hpp"

namespace fusedops_test {

/// Each width aligned and not, with enough rows to fill a block and leave the next one ragged.
inline void check_widths(const variant_list& variants, const std::vector<index_t>& widths) {
  std::uint64_t seed = 0;
  for (const variant& each : variants) {
    for (const index_t cols : widths) {
      const index_t rows = std::min<index_t>(3 + 4096 / cols, 300);
      each.check({rows, cols, usage::mixed, seed % 4 == 0 ? arrangement::dense : arrangement::padded, seed + 1});
      each.check({rows, cols, usage::mixed, arrangement::scattered, seed + 2});
      seed += 2;
    }
  }
}

/// For variants that were compiled with `fixed_width<cols>`. `cols` is odd, or a multiple of every pack size.
inline void check_fixed_width(const variant_list& variants, index_t cols) {
  for (const variant& each : variants) {
    const auto check_refused = [&](const problem_spec& spec, const std::vector<std::string>& mentions) {
      each.with(spec, [&](problem& made) {
        environment env;
        check_invalid(made.run(env), each.op, mentions);
        made.expect_nothing_written(env);
      });
    };
    each.check({9, cols, usage::plain, arrangement::padded});
    check_refused({9, cols + 8}, {text("fixed_width<%ld>", cols), std::to_string(cols + 8)});
    const problem_spec misaligned{9, cols, usage::plain, arrangement::scattered};
    if (cols % 2 == 1) {
      each.check(misaligned);
    } else {
      check_refused(misaligned, {"fixed_width", "aligned"});
    }
  }
}

}  // namespace fusedops_test
