// Views, dtypes and status. This file also compiles without a back end.
#include <cstring>

#include <fusedops/core/heads.hpp>
#include <fusedops/core/key_window.hpp>
#include <fusedops/core/planes.hpp>
#include <fusedops/core/status.hpp>
#include <fusedops/core/version.hpp>
#include <fusedops/core/views.hpp>

#include "pins.hpp"

namespace api::views {

static_assert(FUSEDOPS_VERSION_MAJOR * 10000 + FUSEDOPS_VERSION_MINOR * 100 + FUSEDOPS_VERSION_PATCH >= 100);
#if defined(FUSEDOPS_NAMESPACE)
static_assert(is<fo::status, FUSEDOPS_NAMESPACE::status>);
#endif
static_assert(is<fo::none_t, decltype(fo::none)>);
static_assert(is<std::int64_t, fo::index_t>);

const test vectors([] {
  float data[4] = {};
  const fo::index_t size = 3;
  const fo::vector_view<float> view = fo::vector(data, size);
  const fo::vector_view<const float> read_only = view;
  static_assert(is<float, decltype(read_only)::value_type>);
  has_type<const float*>(read_only.data);
  has_type<fo::index_t>(read_only.size);
  expect(read_only.data == data && read_only.size == size);
  const fo::vector_view<float> left_out = fo::none;
  expect(left_out.data == nullptr && fo::vector_view<float>().data == nullptr);
});

const test matrices([] {
  float data[8] = {};
  const fo::index_t rows = 2, cols = 3, stride = 4;
  const fo::matrix_view<float> view = fo::matrix(data, rows, cols, stride);
  const fo::matrix_view<const float> read_only = view;
  static_assert(is<float, decltype(read_only)::value_type>);
  has_type<const float*>(read_only.data);
  has_type<fo::index_t>(read_only.stride);
  expect(read_only.data == data && read_only.rows == rows && read_only.cols == cols && read_only.stride == stride);
  expect(fo::matrix(data, rows, cols).stride == cols);

  fo::extents shape;
  begins_with(shape, member<fo::index_t>(shape.rows, 0), member<fo::index_t>(shape.cols, 0));
});

const test views_of_heads([] {
  fo::head_extents shape;
  begins_with(shape, member<fo::index_t>(shape.batch, 0), member<fo::index_t>(shape.tokens, 0),
              member<fo::index_t>(shape.heads, 0), member<fo::index_t>(shape.size, 0));
  fo::head_strides strides;
  begins_with(strides, member<fo::index_t>(strides.batch, 0), member<fo::index_t>(strides.token, 0),
              member<fo::index_t>(strides.head, 0));

  float data[120] = {};
  shape = {2, 3, 4, 5};
  strides = {60, 5, 15};
  const fo::heads_view<float> view = fo::heads(data, shape, strides);
  const fo::heads_view<const float> read_only = view;
  static_assert(is<float, decltype(read_only)::value_type>);
  has_type<fo::head_extents>(read_only.shape);
  has_type<fo::head_strides>(read_only.strides);
  expect(read_only.data == data && read_only.at(1, 2, 3) == &data[60 + 2 * 5 + 3 * 15]);
  expect(fo::heads(data, shape).at(1, 2, 1) == &data[60 + 2 * 20 + 5]);
});

const test views_of_planes([] {
  fo::plane_extents shape;
  begins_with(shape, member<fo::index_t>(shape.batch, 0), member<fo::index_t>(shape.channels, 0),
              member<fo::index_t>(shape.size, 0));
  fo::plane_strides strides;
  begins_with(strides, member<fo::index_t>(strides.batch, 0), member<fo::index_t>(strides.channel, 0));

  float data[40] = {};
  shape = {2, 3, 4};
  strides = {20, 5};
  const fo::planes_view<float> view = fo::planes(data, shape, strides);
  const fo::planes_view<const float> read_only = view;
  static_assert(is<float, decltype(read_only)::value_type>);
  has_type<fo::plane_extents>(read_only.shape);
  has_type<fo::plane_strides>(read_only.strides);
  expect(read_only.data == data && read_only.strides.channel == 5 && fo::planes(data, shape).strides.batch == 12);
});

const test scalars([] {
  const float value = 3;
  const fo::scalar fixed = 0.5, pointed_to = fo::on_device(&value);
  has_type<float>(fixed.get());
  expect(fixed.get() == 0.5F && pointed_to.get() == value);
});

template <class T, class Bits>
void stores_one_as(Bits code) {
  static_assert(sizeof(T) == sizeof(Bits) && std::is_trivially_copyable_v<T>);
  const T one(1.0F);
  has_type<Bits>(one.bits);
  expect(one.bits == code && static_cast<float>(one) == 1);
}

const test dtypes([] {
  stores_one_as<fo::f16, std::uint16_t>(0x3C00);
  stores_one_as<fo::bf16, std::uint16_t>(0x3F80);
  stores_one_as<fo::e4m3, std::uint8_t>(0x38);
  stores_one_as<fo::e5m2, std::uint8_t>(0x3C);
  stores_one_as<fo::e4m3_fnuz, std::uint8_t>(0x40);
  stores_one_as<fo::e5m2_fnuz, std::uint8_t>(0x40);
  stores_one_as<fo::e8m0, std::uint8_t>(0x7F);
  const fo::e2m1 pair(1, 6);
  expect(pair.bits == 0x72 && pair.even() == 1 && pair.odd() == 6);
});

static_assert(fo::largest_value<fo::e4m3> == 448 && fo::largest_value<fo::e4m3_fnuz> == 240);
static_assert(fo::largest_value<fo::e5m2> == 57344 && fo::largest_value<fo::e2m1> == 6);

const test statuses([] {
  expect(fo::status{}.ok() && fo::status{}.code() == fo::status_code::ok);
  const fo::status failed = fo::status::error(fo::status_code::launch_failed, "mine", "%d left", 3);
  has_type<const char*>(failed.message());
  expect(!failed.ok() && failed.code() == fo::status_code::launch_failed);
  expect(std::strstr(failed.message(), "3 left") != nullptr);
});

static_assert(count_from_zero({fo::status_code::ok, fo::status_code::invalid_argument,
                               fo::status_code::workspace_too_small, fo::status_code::wrong_device,
                               fo::status_code::unsupported_device, fo::status_code::launch_failed,
                               fo::status_code::communication_failed}));

static_assert(is<std::uint32_t, decltype(fo::fault::label_out_of_range)>);
static_assert(fo::fault::label_out_of_range == 1 && fo::fault::index_out_of_range == 2);
static_assert(fo::fault::group_size_out_of_range == 4 && fo::fault::sequence_out_of_range == 8);
static_assert(fo::fault::peer_exchange_failed == 16);

}  // namespace api::views
