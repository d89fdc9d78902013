// The one output that quantizes, for every mode and every op: find the amax, choose the scale, cast and store.
//
// A block that is one row high lies in neighbouring lanes, and its amax is a few shuffles. A taller one spans the
// cells of a tile, which meet in shared memory.
#pragma once

#include "../device/amax.hpp"
#include "../device/philox.hpp"
#include "../device/tiles/tile.hpp"
#include "hadamard.hpp"
#include "quantized_tensor.hpp"
#include "rules.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: this is the public view.
namespace detail {

template <class T, class Mode, bool Stochastic = false, bool AmaxKnown = false>
struct quantizing_output : quantized_tensor<T, Mode> {
  using tensor = quantized_tensor<T, Mode>;
  using tensor::data;
  using tensor::grid;
  using tensor::options;
  using typename tensor::code_type;
  using typename tensor::mode;
  using scale = chosen_scale<typename Mode::scale_type>;

  static constexpr bool is_long = Stochastic || bits_per_value<T> == 4;
  static constexpr output_needs needs{
      output_needs::cells | (is_long ? unsigned{output_needs::long_cast} : 0U) |
          (mode::rows > 1 ? unsigned{output_needs::whole_tile} : 0U) |
          (mode::kind == mode_kind::row && !AmaxKnown ? unsigned{output_needs::whole_row} : 0U) |
          (mode::has_tensor_amax && !AmaxKnown ? unsigned{output_needs::tensor_amax} : 0U),
      larger(mode::cols, 1), bits_per_value<T>};

  random_key key = {};
  std::uint32_t multiplier_cap = largest_float_bits;
  scale row_scale = {};  ///< set by `with_row_amax`

  /// The same tensor, to be written another way.
  template <bool NewStochastic, bool NewAmaxKnown>
  FUSEDOPS_HOST_DEVICE quantizing_output<T, Mode, NewStochastic, NewAmaxKnown> as() const {
    return {*this, key, multiplier_cap};
  }

  template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
  FUSEDOPS_HOST_DEVICE operator quantizing_output<U, Mode>() const {
    return {{data, tensor::scales, tensor::scales_are_matrix, grid, options, tensor::known_amax}};
  }

  void declare(operands& call, const char* name) const {
    tensor::declare_written(call, name, AmaxKnown);
    declare_key(call, key);
  }

  FUSEDOPS_DEVICE quantizing_output with_row_amax(float amax) const {
    quantizing_output own = *this;
    own.row_scale = rule()(amax);
    return own;
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    store_cell(pack_place<Site>{at}, cell<pack<float, Site::size>, 1>{{computed_pack(at, values)}});
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& values) const {
    if constexpr (mode::has_tensor_amax) {
      if (is_first(place) && tensor::copies_amax()) *options.amax = *tensor::known_amax;
    }
    if constexpr (mode::runs_down) {
      store_in_columns(place, values);
    } else if constexpr (mode::rows > 1) {
      store_in_squares(place, values);
    } else if constexpr (mode::kind == mode_kind::nvfp4) {
      // Line by line, so that each is rotated once.
      const auto scale_for = rule();
      place.template each_line<is_long>(values, [&](const auto& at, const auto& line) {
        const auto own = rotated(at, line);
        store_scaled(at, own, scale_for(amax_across<mode::cols / Place::site::size>(amax_of(own))));
      });
    } else if constexpr (mode::has_blocks) {
      store_in_rows(place, values);
    } else if constexpr (mode::rows == 1) {
      place.template each_line<is_long>(values, [&](const auto& at, const auto& line) {
        store_scaled(at, to_floats(line),
                     AmaxKnown ? rule()(tensor::known_amax[at.count > 0 ? at.row : 0]) : row_scale);
      });
    } else {
      store_with_one_scale(place, values);
    }
  }

 private:
  static constexpr int cells_in_block = mode::rows / cell_cols;

  /// A function from an amax to its scale.
  FUSEDOPS_DEVICE auto rule() const {
    if constexpr (mode::kind == mode_kind::mx) {
      return [this](float amax) { return mx_scale<code_type>(amax, options.rule); };
    } else if constexpr (mode::kind == mode_kind::nvfp4) {
      return nvfp4_rule(*tensor::known_amax);
    } else {
      return [this](float amax) { return float_scale<code_type>(amax, options, multiplier_cap); };
    }
  }

  template <class Place>
  FUSEDOPS_DEVICE static bool is_first(const Place& place) {
    return place.at(0).count > 0 && (place.at(0).row | place.at(0).col) == 0;
  }

  /// What gets quantized.
  template <class Site, class Line>
  FUSEDOPS_DEVICE floats<Site::size> rotated([[maybe_unused]] const Site& at, const Line& line) const {
    if constexpr (mode::kind == mode_kind::nvfp4) {
      if (options.hadamard) return hadamard<false>(to_floats(line), at.col, data.cols);
    }
    return to_floats(line);
  }

  FUSEDOPS_DEVICE void write_scale(index_t row, index_t col, typename Mode::scale_type stored) const {
    if constexpr (mode::has_blocks) {
      grid.write(tensor::scales.data, position_of_scale<Mode>(row, col), stored);
    } else {
      tensor::scales.data[row * grid.line_step] = stored;
    }
  }

  /// The pack at the start of the row, or of a block in it, writes the scale.
  template <class Site>
  FUSEDOPS_DEVICE void store_scaled(const Site& at, const floats<Site::size>& values, const scale& chosen) const {
    cast(at, values, filled<Site::size>(chosen.multiplier));
    if (at.count > 0 && (at.col & (mode::cols - 1)) == 0) write_scale(at.row, at.col, chosen.stored);
  }

  template <class Site>
  FUSEDOPS_DEVICE void cast(const Site& at, floats<Site::size> values, const floats<Site::size>& multipliers) const {
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) values[i] = exact_multiply(values[i], multipliers[i]);
    if constexpr (Stochastic) {
      store_codes(data, at, to_codes<code_type>(values, random_halves<Site::size>(key, at.row, at.col)));
    } else {
      store_codes(data, at, to_codes<code_type>(values));
    }
  }

  template <class Place, class Cell, class Multipliers>
  FUSEDOPS_DEVICE void cast_cell(const Place& place, const Cell& values, const Multipliers& multipliers) const {
    place.template each_line<is_long>(
        values, [&](const auto& at, const auto& line) { cast(at, rotated(at, line), multipliers); });
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_with_one_scale(const Place& place, const Cell& values) const {
    if constexpr (mode::kind == mode_kind::delayed) {
      const float multiplier = *options.multiplier;
      cast_cell(place, values, filled<Place::site::size>(multiplier));
      if (is_first(place)) write_scale(0, 0, exact_divide(1, multiplier));
      if (options.amax != nullptr) raise_amax_from_wave(options.amax, amax_of(unmerged(values)));
    } else {
      const scale chosen = rule()(*tensor::known_amax);
      cast_cell(place, values, filled<Place::site::size>(chosen.multiplier));
      if (is_first(place)) write_scale(0, 0, chosen.stored);
    }
  }

  /// The lanes of a block deal its lines out, and each chooses and writes the scale of one.
  template <class Place, class Line, int Lines>
  FUSEDOPS_DEVICE void store_in_rows(const Place& place, const cell<Line, Lines>& values) const {
    constexpr int size = Place::site::size;
    constexpr int lanes = mode::cols / size;
    constexpr int dealt = smaller(Lines, lanes);
    struct scaled_line {
      Line line;
      float multiplier;
    };
    cell<scaled_line, Lines> scaled;
    const int lane = device::thread_index() & (lanes - 1);
    FUSEDOPS_UNROLL
    for (int first = 0; first < Lines; first += dealt) {
      floats<dealt> amaxes;
      FUSEDOPS_UNROLL
      for (int i = 0; i < dealt; ++i) amaxes[i] = amax_of(to_floats(values.line[first + i]));
      const scale chosen = rule()(deal_amaxes<lanes, dealt>(amaxes));
      if (lane < dealt && place.has_left(first + lane, lane)) {
        const auto at = place.at(first + lane);
        write_scale(at.row, at.col & -mode::cols, chosen.stored);
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < dealt; ++i) {
        scaled.line[first + i].multiplier =
            dealt == 1 ? chosen.multiplier : device::shuffle(chosen.multiplier, device::thread_index() - lane + i);
      }
    }
    const auto again = unmerged(values);
    FUSEDOPS_UNROLL
    for (int line = 0; line < Lines; ++line) scaled.line[line].line = again.line[line];
    place.template each_line<is_long>(scaled, [&](const auto& at, const scaled_line& own) {
      cast(at, to_floats(own.line), filled<size>(own.multiplier));
    });
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_in_squares(const Place& place, const Cell& values) const {
    float amax = 0;
    place.template each_line<is_long>(
        values, [&](const auto& at, const auto& line) { amax = larger_magnitude(amax, amax_of(rotated(at, line))); });
    const float* all = share_down(floats<1>{{amax_across<cells_in_block>(amax)}});
    FUSEDOPS_UNROLL
    for (int other = 0; other < cells_in_block; ++other) {
      amax = larger_magnitude(amax, all[device::thread_index() ^ (other * tile_cells)]);
    }
    const scale chosen = rule()(amax);
    cast_cell(place, unmerged(values), filled<cell_cols>(chosen.multiplier));
    // The cells across a block share the writing of its lines' scales.
    const index_t col = place.at(0).col & -mode::cols;
    FUSEDOPS_NO_UNROLL
    for (int line = cell_across() % cells_in_block; line < Place::lines; line += cells_in_block) {
      const index_t row = place.at(line).row;
      if (row % mode::line_rows == 0 && row < data.rows && col < data.cols) write_scale(row, col, chosen.stored);
    }
  }

  /// A thread has two of the tile's blocks to choose a scale for, and then needs the multipliers of eight others.
  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_in_columns(const Place& place, const Cell& values) const {
    floats<cell_cols> amaxes{};
    FUSEDOPS_UNROLL
    for (const auto& line : values.line) {
      const floats<cell_cols> own = to_floats(line);
      FUSEDOPS_UNROLL
      for (int i = 0; i < cell_cols; ++i) amaxes[i] = larger_magnitude(amaxes[i], own[i]);
    }
    float* all = share_down(amaxes);
    const int col = device::thread_index() / 2;
    FUSEDOPS_NO_UNROLL
    for (int block = device::thread_index() % 2; block < tile_cells / cells_in_block; block += 2) {
      float* first = all + (block * cells_in_block * tile_cols + col);
      float amax = 0;
      FUSEDOPS_UNROLL
      for (int down = 0; down < cells_in_block; ++down) amax = larger_magnitude(amax, first[down * index_t{tile_cols}]);
      const scale chosen = rule()(amax);
      *first = chosen.multiplier;
      const index_t row = place.first_row + block * index_t{mode::rows};
      if (row < data.rows && place.first_col + col < data.cols) write_scale(row, place.first_col + col, chosen.stored);
    }
    device::sync_block();
    const floats<cell_cols> multipliers = to_floats(load_aligned<pack<float, cell_cols>>(
        all + ((cell_down() & -cells_in_block) * tile_cols + cell_across() * cell_cols)));
    cast_cell(place, unmerged(values), multipliers);
  }
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {
template <class T, class Mode, bool Stochastic, bool AmaxKnown>
struct written<quantizing_output<const T, Mode, Stochastic, AmaxKnown>> : written<none_t> {
  using type = const T;  // which no op supports
};
}  // namespace detail
FUSEDOPS_END_NAMESPACE
