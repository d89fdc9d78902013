// The status that every op returns.
#include "support/statuses.hpp"

namespace fusedops_test {

static_assert(std::is_trivially_copyable_v<fo::status>, "a status owns no memory elsewhere");

TEST_CASE("a default status is success") {
  const fo::status result;
  CHECK(result.ok());
  CHECK(result.code() == fo::status_code::ok);
  CHECK(std::string(result.message()) == "ok");
}

TEST_CASE("an error outlives the strings that it was made from") {
  const fo::status result =
      fo::status::error(fo::status_code::launch_failed, std::string("op").c_str(), "%s is %d", text("x").c_str(), 3);
  CHECK_FALSE(result.ok());
  CHECK(result.code() == fo::status_code::launch_failed);
  CHECK(std::string(result.message()) == "op: x is 3");
}

TEST_CASE("a long name or message is cut, and both still show") {
  const std::string name(1000, 'n');
  const std::string detail(1000, 'd');
  const fo::status result = fo::status::error(fo::status_code::invalid_argument, name.c_str(), "%s", detail.c_str());
  const std::string message = result.message();
  CHECK(message.size() < sizeof(fo::status));
  CHECK(message.find("n: d") != std::string::npos);
}

}  // namespace fusedops_test
