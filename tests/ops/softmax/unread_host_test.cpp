// What a window hides is not read: here it lies in pages that fault.
#include <sys/mman.h>
#include <unistd.h>

#include <fusedops/ops/softmax/softmax.hpp>

#include "support/statuses.hpp"
#include "support/targets.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {
namespace {

/// One page of zeros that can be read, in the middle of many that cannot.
class lone_page {
 public:
  lone_page() : mapping_(mmap(nullptr, 2 * margin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    REQUIRE(mapping_ != MAP_FAILED);
    REQUIRE(mprotect(begin(), bytes_, PROT_READ) == 0);
  }
  lone_page(const lone_page&) = delete;
  lone_page& operator=(const lone_page&) = delete;
  ~lone_page() { munmap(mapping_, 2 * margin); }

  [[nodiscard]] bf16* begin() const { return static_cast<bf16*>(mapping_) + margin / 2; }
  [[nodiscard]] bf16* end() const { return begin() + bytes_ / 2; }

 private:
  static constexpr std::size_t margin = 1 << 20;
  void* mapping_;
  std::size_t bytes_ = sysconf(_SC_PAGESIZE);
};

}  // namespace

TEST_CASE("columns outside the window are not read, beyond the packs at its edges") {
  constexpr index_t shown = 16;
  constexpr index_t room = 32;
  const lone_page page;
  for (const index_t cols : {64, 67, 4096, 4099, 20000, 200000}) {
    for (const bool shows_start : {true, false}) {
      INFO(cols, " columns, of which it shows the ", std::string(shows_start ? "first" : "last"));
      const auto zeros = fo::matrix(shows_start ? page.end() - room : page.begin() + room - cols, 1, cols);
      const fo::softmax_options options{
          1, {shown - 1, shown - 1, shows_start ? fo::diagonal::top_left : fo::diagonal::bottom_right}};
      numbers expected(cols, 0);
      std::fill_n(shows_start ? expected.begin() : expected.end() - shown, shown, 1.0 / shown);
      const buffer<bf16> result({1, cols});
      const fo::basic_context<target_32> ctx;
      require_ok(fo::softmax(ctx, zeros, result.matrix(), options));
      result.expect_near(expected, 0);
      require_ok(fo::softmax_backward(ctx, zeros, zeros, result.matrix(), options));
      result.expect_near({0}, 0);
    }
  }
}

}  // namespace fusedops_test
