// Gives a valid problem one bad argument.
#pragma once

#include "../problem.hpp"

namespace fusedops_test {

/// One operand of a valid problem, which a test can replace with a bad view.
struct spoiler {
  const std::string& op;
  problem& made;
  operand& victim;

  void check_refused(const raw_view& bad, std::vector<std::string> mentions,
                     fo::status_code code = fo::status_code::invalid_argument) const {
    mentions.push_back(victim.name);
    check_refused_unnamed(bad, mentions, code);
  }

  void check_refused_unnamed(const raw_view& bad, const std::vector<std::string>& mentions,
                             fo::status_code code = fo::status_code::invalid_argument) const {
    INFO("spoiled: ", victim.name);
    const raw_view good = std::exchange(victim.view, bad);
    environment env;
    check_error(made.run(env), code, op, mentions);
    victim.view = good;
    made.expect_nothing_written(env);
  }

  void check_refused_at(char* address, const std::vector<std::string>& mentions,
                        fo::status_code code = fo::status_code::invalid_argument) const {
    check_refused({address, victim.rows, victim.cols, victim.view.stride}, mentions, code);
  }
};

}  // namespace fusedops_test
