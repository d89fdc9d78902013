// Runs an element-wise "source" into any output, on the skeleton that the output needs: element-wise, rows or tiles.
//
// A source has `shape()`, `load(site)`, and `finish(site, loaded)`, which gives a pack of its `value_type` and must
// work for any site size. Its `pack_size` and `lines` suit the element-wise skeleton, and its `needs` can ask for
// neighbouring lanes. A source with two results gives a `value_pair`, and takes an `output_pair`. One that reads
// the same thing for every pack may have `for_cell()`, which gives a copy that has read it.
#pragma once

#include "elementwise.hpp"
#include "output_pair.hpp"
#include "rows/row_kernel.hpp"
#include "tiles/tile_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// An input as it is.
template <class Input>
struct input_source {
  using value_type = element_t<Input>;
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int lines = 4;
  Input input;

  FUSEDOPS_HOST_DEVICE extents shape() const { return input.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE pack<value_type, Site::size> load(const Site& at) const {
    return start_load(input, at);
  }
  template <class Site>
  FUSEDOPS_DEVICE pack<value_type, Site::size> finish(const Site& at,
                                                      const pack<value_type, Site::size>& loaded) const {
    end_load(input, at, loaded);
    return loaded;
  }
};

/// A source that has been read before, so that its inputs must not repeat what they do on a first read.
template <class Source>
struct reread_source : Source {
  template <class Site>
  FUSEDOPS_DEVICE auto load(const Site& at) const {
    return Source::load(reread_site<Site>{at});
  }
  template <class Site, class Loaded>
  FUSEDOPS_DEVICE auto finish(const Site& at, const Loaded& loaded) const {
    return Source::finish(reread_site<Site>{at}, loaded);
  }
};

/// A source as the input of a row op.
template <class Source>
struct source_input {
  using value_type = typename Source::value_type;
  Source source;

  FUSEDOPS_HOST_DEVICE extents shape() const { return source.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE pack<value_type, Site::size> load(const Site& at) const {
    return source.finish(at, source.load(at));
  }
  template <class Site>
  FUSEDOPS_DEVICE pack<value_type, Site::size> reload(const Site& at) const {
    return load(reread_site<Site>{at});
  }
};

template <class Source>
source_input<Source> as_row_input(const Source& source) {
  return {source};
}
template <class Input>
Input as_row_input(const input_source<Input>& source) {
  return source.input;
}

template <class Source>
FUSEDOPS_DEVICE auto for_cell(const Source& source, int /*preferred*/) -> decltype(source.for_cell()) {
  return source.for_cell();
}
template <class Source>
FUSEDOPS_DEVICE const Source& for_cell(const Source& source, long /*fallback*/) {
  return source;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the kernel's member
}

/// For the element-wise and the tile skeleton.
template <class Source, class Output>
struct map_cells {
  static constexpr output_needs needs = needs_of<Source>() | needs_of<Output>();
  static constexpr int pack_size = Source::pack_size;
  // A quantizing output has a fixed cost for each cell, and writes so little that there is no time for it.
  static constexpr int lines = needs_of<Output>().block_cols > 1 ? larger(Source::lines, 2) : Source::lines;
  static constexpr bool has_floats = bytes_of<typename Source::value_type> == 4;
  static constexpr bool holds_square = needs.any(output_needs::whole_tile);
  // A square tile of floats takes 64 registers by itself, and a cast in software takes many too.
  static constexpr bool is_heavy = has_floats || needs.any(output_needs::long_cast) || !casts_fp8_in_hardware;
  static constexpr bool is_heaviest = has_floats && has_sums<Output> && !casts_fp8_in_hardware;
  static constexpr int min_blocks =
      !needs.tiles() ? min_blocks_of<Source> : (holds_square && is_heavy ? (is_heaviest ? 1 : 2) : 3);
  Source source;
  Output output;

  [[nodiscard]] int band_cols() const { return source.band_cols; }

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    if constexpr (has_sums<Output>) {
      typename Output::totals totals{};
      if constexpr (holds_square) {
        output.add(place, read(place), totals);
      } else {
        constexpr int step = !Place::site::aligned ? 1 : (has_floats ? 2 : 4);
        FUSEDOPS_NO_UNROLL
        for (int first = 0; first < Place::lines; first += step) {
          const auto part = place.template part<step>(first);
          output.add(part, read(part), totals);
        }
      }
      output.publish(place, totals);
    } else {
      store_cell(output, place, read(place));
    }
  }

 private:
  template <class Place>
  FUSEDOPS_DEVICE auto read(const Place& place) const {
    constexpr int loaded_bytes = bytes_of<decltype(source.load(place.at(0)))>;
    constexpr int batch = smaller(loaded_bytes <= 32 ? 8 : (loaded_bytes <= 48 ? 4 : 2), Place::lines);
    const auto& own = for_cell(source, 0);
    const auto load = [&](const auto& at) { return own.load(at); };
    const auto finish = [&](const auto& at, const auto& loaded) { return own.finish(at, loaded); };
    if constexpr (holds_square && Place::site::aligned && has_floats && loaded_bytes > 48) {
      return read_by_halves(place, [&](const auto& part) { return part.read(load, finish); });
    } else {
      return place.template read<batch>(load, finish);
    }
  }
};

template <class Input, class Output, int LeastLanes>
struct map_rows {
  static constexpr row_needs needs{true, formula_cost::medium, LeastLanes};
  Input input;
  Output output;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, [[maybe_unused]] detail::team& team) const {
    constexpr bool needs_amax = needs_of<Output>().any(output_needs::whole_row);
    float amax = 0;
    if constexpr (needs_amax || !is_plain_input<Input>) {
      row.first_pass([&](const auto& /*at*/, const auto& x) { amax = larger_magnitude(amax, amax_of(x)); });
    }
    if constexpr (needs_amax) amax = team.amax(amax);
    row.output_pass(with_row_amax(output, amax), [](const auto& /*at*/, const auto& x) { return x; });
  }
};

/// The pack size that a call must be declared with.
template <class Source, class Output>
constexpr int map_pack_size() {
  if (needs_of<Output>().tiles()) return cell_cols;
  return needs_of<Output>().any(output_needs::whole_row) ? pack_size_for<typename Source::value_type>()
                                                         : Source::pack_size;
}

/// Declares an output that must take values of the shape `model`.
template <class Output>
void declare_output(call_checks& op, const char* name, const Output& output, const char* model_name, extents model) {
  op.same_shape(name, output.shape(), model_name, model,
                needs_of<Output>().any(output_needs::mirrored_tile)
                    ? "; a transposed output counts with its extents swapped"
                    : "");
  output.declare(op, name);
}

/// Gives the output its part of the workspace.
template <class Output>
void claim_for([[maybe_unused]] Output& output, [[maybe_unused]] workspace_claims& claims) {
  if constexpr (has_sums<Output>) output.claim(claims);
}

/// The output has been declared, and has its claims.
template <class Width, class Source, class Output, class Arch>
void launch_map(call<Arch>& op, const Source& source, const Output& output) {
  constexpr output_needs needs = needs_of<Source>() | needs_of<Output>();
  if constexpr (needs.tiles()) {
    launch_tiles<Width>(op, source.shape(), map_cells<Source, Output>{source, output});
    if constexpr (has_sums<Output>) output.conclude(op);
  } else if constexpr (needs.any(output_needs::whole_row)) {
    const map_rows<decltype(as_row_input(source)), Output, needs.lanes(map_pack_size<Source, Output>())> formula{
        as_row_input(source), output};
    launch_rows<Width>(op, prepare_rows<Width>(op, formula), formula);
  } else {
    launch_elementwise<Width>(op, source.shape(), map_cells<Source, Output>{source, output});
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
