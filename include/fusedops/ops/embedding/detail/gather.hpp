// Runs a lookup in the order of its positions. Each thread has one pack of a few of them.
//
// A "lookup" is a formula that pairs position i of some matrices with row `indices[i]`, its token, of some tables:
//
//   pack_size, lines                        for the element-wise skeleton
//   table                                   the first table, whose rows are the tokens
//   load_token(site), load_position(site)   start reading the tables, or the matrices
//   write(token, position, put)             calls `put(output, pack)` for each result at the position
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The results for an index that is no token are NaN.
template <class Index, class Lookup>
struct gather_rows {
  static constexpr int pack_size = Lookup::pack_size;
  static constexpr int lines = Lookup::lines;

  const Index* indices;
  Lookup lookup;
  std::uint32_t* fault_word;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto positions = place.read([&](const auto& at) { return lookup.load_position(at); }, as_loaded{});
    // Without a barrier, ptxas moves those loads behind the wait for the indices.
    if constexpr (!std::is_same_v<decltype(lookup.load_position(place.at(0))), none_t>) device::sync_wave();
    const auto tokens = place.read([&](const auto& at) { return load_token(at); }, as_loaded{});
    FUSEDOPS_UNROLL
    for (int line = 0; line < Place::lines; ++line) finish(place.at(line), tokens.line[line], positions.line[line]);
  }

 private:
  template <class Loaded>
  struct gathered {
    Loaded loaded;
    bool is_bad;
  };

  template <class Site>
  FUSEDOPS_DEVICE auto load_token(Site at) const {
    const auto token = static_cast<index_t>(indices[at.count > 0 ? at.row : 0]);
    const bool is_bad = token < 0 || token >= lookup.table.rows;
    at.row = is_bad ? 0 : token;
    at.count = is_bad ? 0 : at.count;
    return gathered<decltype(lookup.load_token(at))>{lookup.load_token(at), is_bad};
  }

  template <class Site, class Token, class Position>
  FUSEDOPS_DEVICE void finish(const Site& at, const gathered<Token>& token, const Position& position) const {
    if (token.is_bad && at.count > 0 && at.col == 0 && fault_word != nullptr)
      atomic_or(fault_word, fault::index_out_of_range);
    lookup.write(token.loaded, position, [&](const auto& output, const auto& values) {
      output.store(at, token.is_bad ? filled<pack_size>(not_a_number()) : to_floats(values));
    });
  }
};

template <class Width, class Arch, class Index, class Lookup>
void launch_gather(call<Arch>& op, extents shape, const Index* indices, const Lookup& lookup) {
  launch_elementwise<Width>(op, shape, gather_rows<Index, Lookup>{indices, lookup, op.uses_fault_word()});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
