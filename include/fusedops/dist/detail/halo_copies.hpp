// Copies between the two ends of a matrix's rows and dense parcels, one for each neighbour.
//
// Side 0 faces the rank before this one, and side 1 the rank after it. Blocks take the sides in turn, and a thread has
// one unit: the widest access that the matrix's alignment allows. A parcel is [rows, halo] whatever the unit is, so
// neighbours may differ in theirs.
//
// A route says where the parcels are: `outgoing(side)`, which is null if nothing goes there, and `incoming(side)`.
#pragma once

#include "../../arch/call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Without `data`, every word of the halo becomes `filler`.
struct halo_parcel {
  const char* data;
  std::uint32_t filler;
};

/// The calling thread's unit.
struct halo_place {
  bool exists;
  int side;
  index_t in_parcel;
  char* in_halo;
  const char* in_edge;  ///< the columns next to the halo, which the neighbour needs
};

/// In bytes.
struct halo_geometry {
  static constexpr int threads = 256;

  char* data;
  index_t rows, width, stride, halo;
  int unit_shift;

  [[nodiscard]] index_t parcel_bytes() const { return rows * halo; }
  [[nodiscard]] launch_shape shape() const { return {2 * ceil_div(parcel_bytes() >> unit_shift, threads), threads}; }

  FUSEDOPS_DEVICE halo_place place(index_t block) const {
    const auto side = static_cast<int>(block & 1);
    const index_t in_parcel = ((block >> 1) * threads + device::thread_index()) << unit_shift;
    const index_t row = in_parcel / halo;
    if (row >= rows) return {};
    char* in_halo = data + row * stride + (in_parcel - row * halo) + (side == 0 ? 0 : width - halo);
    return {true, side, in_parcel, in_halo, in_halo + (side == 0 ? halo : -halo)};
  }

  FUSEDOPS_DEVICE void copy_unit(char* to, const halo_parcel& from) const {
    if (unit_shift == 4) {
      copy_words<4>(to, from);
    } else if (unit_shift == 3) {
      copy_words<2>(to, from);
    } else if (unit_shift == 2) {
      copy_words<1>(to, from);
    } else if (unit_shift == 1) {
      copy_as<std::uint16_t>(to, from);
    } else {
      copy_as<std::uint8_t>(to, from);
    }
  }

 private:
  template <int Count>
  FUSEDOPS_DEVICE static void copy_words(char* to, const halo_parcel& from) {
    words<Count> value;
    FUSEDOPS_UNROLL
    for (auto& word : value.word) word = from.filler;
    if (from.data != nullptr) value = load_words<Count>(from.data);
    store_words(to, value);
  }

  template <class Bits>
  FUSEDOPS_DEVICE static void copy_as(char* to, const halo_parcel& from) {
    *reinterpret_cast<Bits*>(to) =
        from.data != nullptr ? *reinterpret_cast<const Bits*>(from.data) : static_cast<Bits>(from.filler);
  }
};

/// The geometry is empty if the arguments are refused.
template <class T>
halo_geometry declare_halo(call_checks& op, matrix_view<T> x, index_t halo) {
  static_assert(!is_one_of<T, e2m1>, "fusedops: halos are whole bytes, so pass packed e2m1 as std::uint8_t");
  op.writes("x", x);
  op.require(halo >= 0 && halo <= x.cols / 3,
             "halo is %lld, it must be in [0, %lld]: the %lld columns of x are two halos and at least as much as one",
             halo, x.cols / 3, x.cols);
  if (!op.ok() || x.rows == 0) return {};
  constexpr index_t size = bytes_of<T>;
  const index_t stride = x.rows > 1 ? x.stride * size : 0;
  const index_t offset_bits = static_cast<index_t>(address_of(x.data)) | x.cols * size | stride | halo * size | 16;
  return {reinterpret_cast<char*>(x.data),      x.rows, x.cols * size, stride, halo * size,
          ceil_log2(offset_bits & -offset_bits)};
}

template <class Route>
struct send_halos_kernel {
  static constexpr int max_threads = halo_geometry::threads;
  halo_geometry x;
  Route route;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const halo_place at = x.place(block);
    char* parcel = at.exists ? route.outgoing(at.side) : nullptr;
    if (parcel == nullptr) return;
    x.copy_unit(parcel + at.in_parcel, {at.in_edge, 0});
    route.after_writing();
  }
};

template <class Route>
struct receive_halos_kernel {
  static constexpr int max_threads = halo_geometry::threads;
  halo_geometry x;
  Route route;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const halo_place at = x.place(block);
    if (!at.exists) return;
    halo_parcel parcel = route.incoming(at.side);
    if (parcel.data != nullptr) parcel.data += at.in_parcel;
    x.copy_unit(at.in_halo, parcel);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
