// The conversions between packs and floats, which use the hardware's instructions where there are some.
#include <fusedops/arch/launch.hpp>
#include <fusedops/device/pack.hpp>

#include "support/repeats.hpp"
#include "support/rounding_cases.hpp"
#include "support/statuses.hpp"

namespace fusedops_test {
namespace {

constexpr int threads = 256;

template <class From, class To>
struct convert_pairs {
  const fo::pack<From, 2>* from;
  fo::pack<To, 2>* to;
  index_t pairs;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t i = block * threads + fo::device::thread_index();
    if (i < pairs) to[i] = fo::to_pack<To>(fo::to_floats(from[i]));
  }
};

/// Converts every element once in each half of a pair.
template <class From, class To, class Bits>
void check_conversion(std::vector<Bits> inputs) {
  const std::vector<Bits> once = inputs;
  inputs.insert(inputs.end(), once.rbegin(), once.rend());
  const auto count = static_cast<index_t>(inputs.size());
  const device_memory from(count * size_of(dtype_of<From>));
  const device_memory to(count * size_of(dtype_of<To>));
  copy_bytes(from.data(), inputs.data(), from.bytes());
  require_ok(fo::launch(fo::context(), "convert", {count / 2 / threads + 1, threads},
                        convert_pairs<From, To>{reinterpret_cast<const fo::pack<From, 2>*>(from.data()),
                                                reinterpret_cast<fo::pack<To, 2>*>(to.data()), count / 2}));
  const numbers results = read_values(dtype_of<To>, to.data(), count);
  for (index_t i = 0; i < count; ++i) {
    const double input = decode(dtype_of<From>, reinterpret_cast<const char*>(&inputs[i]));
    REQUIRE_MESSAGE(is_same_number(results[i], round_to(dtype_of<To>, input)), text("%a became %a", input, results[i]));
  }
}

}  // namespace

TEST_CASE_TEMPLATE("every code becomes its value", T, f16, bf16) {
  std::vector<std::uint16_t> codes(65536);
  for (std::size_t code = 0; code < codes.size(); ++code) codes[code] = static_cast<std::uint16_t>(code);
  check_conversion<T, float>(codes);
}

TEST_CASE_TEMPLATE("every tie and its neighbours round to nearest even", T, f16, bf16) {
  check_conversion<float, T>(rounding_cases(dtype_of<T>));
}

}  // namespace fusedops_test
