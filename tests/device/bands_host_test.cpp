// The order of blocks in bands. The host back end's device has no cache, so its calls only ever get the narrowest.
#include <fusedops/device/bands.hpp>

#include "support/basics.hpp"

namespace fusedops_test {
namespace {

/// Notes the blocks that it is given.
struct block_recorder {
  struct banded {
    static constexpr fo::detail::output_needs needs{fo::detail::output_needs::column_bands};
    int cols;
    [[nodiscard]] int band_cols() const { return cols; }
  };
  [[maybe_unused]] static constexpr int max_threads = 1;
  [[maybe_unused]] static constexpr int min_blocks = 0;

  banded formula;
  fo::extents shape;
  fo::detail::tile_grid grid;
  std::vector<index_t>* blocks;

  void operator()(index_t block) const { blocks->push_back(block); }
};

}  // namespace

TEST_CASE("blocks run down one band after another, and the last band may be narrower") {
  const auto order_for = [](int band_cols) {
    std::vector<index_t> blocks;
    const block_recorder two_by_five{{band_cols}, {256, 600}, {0, 128, 128, fo::detail::divisor(5)}, &blocks};
    for (index_t block = 0; block < 10; ++block) fo::detail::in_order(two_by_five, 10)(block);
    return blocks;
  };
  CHECK((order_for(128) == std::vector<index_t>{0, 5, 1, 6, 2, 7, 3, 8, 4, 9}));
  CHECK((order_for(256) == std::vector<index_t>{0, 1, 5, 6, 2, 3, 7, 8, 4, 9}));
  CHECK((order_for(512) == std::vector<index_t>{0, 1, 2, 3, 5, 6, 7, 8, 4, 9}));
  CHECK((order_for(1024) == std::vector<index_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
}

}  // namespace fusedops_test
