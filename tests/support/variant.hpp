// A variant is one instantiation of an op: its dtypes, argument types and architecture.
//
// A "form" is a problem with a member template `call(ctx, environment&)` that makes the typed call. That member is all
// that is compiled once per variant; references and checks are compiled once per file.
#pragma once

#include "problem.hpp"
#include "targets.hpp"

namespace fusedops_test {

struct variant {
  std::string op;
  std::string name;
  problem_pointer (*construct)(const problem_spec&);

  [[nodiscard]] problem_pointer make(const problem_spec& spec) const {
    problem_pointer made = construct(spec);
    made->draw_inputs();
    return made;
  }

  [[nodiscard]] std::string description(const problem_spec& spec) const {
    return op + " (" + name + "), " + spec.description();
  }

  /// Calls `test(problem&)`, and has any failure name the case.
  template <class Test>
  void with(const problem_spec& spec, Test test) const {
    INFO(description(spec));
    test(*make(spec));
  }

  void check(const problem_spec& spec) const {
    with(spec, [](problem& made) { made.run_and_verify(); });
  }
};

template <class Form, class Arch>
class form_on_target final : public Form {
 public:
  using Form::Form;

  static problem_pointer construct(const problem_spec& spec) { return problem_pointer(new form_on_target(spec)); }

  fo::status run(environment& env) override {
    fo::basic_context<Arch> ctx = env.context<Arch>();
    return Form::call(ctx, env);
  }
};

class variant_list : public std::vector<variant> {
 public:
  template <class Form, class... Archs>
  variant_list add(const char* op, const char* name, targets<Archs...> /*list*/) {
    (add_if(device_runs<Archs>(), op, name, Archs::name, &form_on_target<Form, Archs>::construct), ...);
    return *this;
  }

  template <class Form>
  variant_list add(const char* op, const char* name) {
    return add<Form>(op, name, usual_targets_of<Form>{});
  }

  /// The first two variants of each op, for checks that are slow or that hardly depend on the types.
  [[nodiscard]] variant_list representatives() const {
    variant_list chosen;
    for (const variant& each : *this) {
      const auto is_same_op = [&](const variant& other) { return other.op == each.op; };
      if (std::count_if(chosen.begin(), chosen.end(), is_same_op) < 2) chosen.push_back(each);
    }
    return chosen;
  }

  [[nodiscard]] variant_list all_unless_small_run() const { return is_small_run() ? representatives() : *this; }

 private:
  void add_if(bool runs, const char* op, const char* name, const char* target,
              problem_pointer (*construct)(const problem_spec&)) {
    if (runs) push_back({op, text("%s, on %s", name, target), construct});
  }
};

/// Each test file that includes a suite from promises/ defines it.
variant_list variants_under_test();

}  // namespace fusedops_test
