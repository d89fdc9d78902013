// One call of an op with its operands and its reference, behind an interface that hides the op and its types.
// The suites in promises/ run on this interface, so a new op gets them all by describing itself once.
#pragma once

#include "environment.hpp"
#include "problem_spec.hpp"
#include "statuses.hpp"

namespace fusedops_test {

enum class role : std::uint8_t {
  matrix,      ///< [rows, cols]
  per_row,     ///< [rows]
  per_column,  ///< [cols]
  table,       ///< a matrix whose rows are not the problem's
  free_vector,
  scalar,
};

class operand : public tensor {
 public:
  const role kind;
  bool is_read = false;
  bool is_written = false;

  operand(const std::string& label, role shape_kind, dtype element, fo::extents shape, const placement& place)
      : tensor(label, element, shape, place), kind(shape_kind) {}

  [[nodiscard]] bool exists() const { return is_read || is_written; }
  [[nodiscard]] bool has_stride() const { return kind == role::matrix || kind == role::table; }
  [[nodiscard]] bool follows_rows() const { return kind == role::matrix || kind == role::per_row; }
};

class problem {
 public:
  explicit problem(const problem_spec& spec) : rows(spec.rows), cols(spec.cols), random(spec.seed), spec_(spec) {}
  problem(const problem&) = delete;
  problem& operator=(const problem&) = delete;
  virtual ~problem() = default;

  /// Gives the inputs new values, and keeps shapes, addresses and host-side options.
  virtual void draw_inputs() = 0;
  virtual fo::status run(environment& env) = 0;
  [[nodiscard]] virtual bool accepts_zero_columns() const { return true; }

  [[nodiscard]] const std::vector<operand*>& operands() const { return operands_; }

  operand& operator[](const std::string& name) const {
    for (operand* each : operands_) {
      if (each->name == name) return *each;
    }
    throw std::logic_error("no operand is called " + name);
  }

  void restore() const {
    for (const operand* each : operands_) each->restore();
  }

  /// Outputs must match the reference, and nothing else may have changed.
  void verify(const environment& env) const {
    compare_outputs();
    for (const operand* each : operands_) {
      if (!each->is_written) each->expect_unchanged();
    }
    env.expect_faults(expected_faults());
  }

  void run_and_verify(environment& env) {
    require_ok(run(env));
    verify(env);
  }

  void run_and_verify() {
    environment env;
    run_and_verify(env);
  }

  void expect_nothing_written(const environment& env) const {
    for (const operand* each : operands_) each->expect_unchanged();
    env.expect_unchanged();
  }

 protected:
  const index_t rows;
  const index_t cols;
  random_source random;

  virtual void compare_outputs() const = 0;
  [[nodiscard]] virtual std::uint32_t expected_faults() const { return 0; }

  [[nodiscard]] const problem_spec& spec() const { return spec_; }
  [[nodiscard]] usage use() const { return spec_.use; }
  bool takes_optional() { return use() != usage::mixed || !random.one_in(4); }

  // `name` is what the op's messages call the argument. One that does not exist has a null view.

  operand& input(const char* name, role kind, dtype type, bool exists = true) {
    return input(name, kind, type, shape_for(kind), exists);
  }
  operand& input(const char* name, role kind, dtype type, fo::extents shape, bool exists = true) {
    operand& added = add(name, kind, type, shape, exists);
    added.is_read = exists;
    return added;
  }

  operand& output(const char* name, role kind, dtype type, bool exists = true) {
    return output(name, kind, type, shape_for(kind), exists);
  }
  operand& output(const char* name, role kind, dtype type, fo::extents shape, bool exists = true) {
    operand& added = add(name, kind, type, shape, exists);
    added.is_written = exists;
    return added;
  }

  /// An output matrix, or one of the inputs that it may overwrite.
  operand& output_or(const char* name, dtype type, std::initializer_list<operand*> inputs) {
    std::vector<operand*> free;
    for (operand* each : inputs) {
      if (each->exists() && each->type == type && !each->is_written) free.push_back(each);
    }
    const bool overwrites = use() == usage::in_place || (use() == usage::mixed && random.one_in(3));
    if (!overwrites || free.empty()) return output(name, role::matrix, type);
    operand& chosen = *free[random.below(static_cast<index_t>(free.size()))];
    chosen.is_written = true;
    return chosen;
  }

  /// Operands that the caller owns, such as the parts of a quantized tensor.
  void adopt(const std::vector<operand*>& parts) { operands_.insert(operands_.end(), parts.begin(), parts.end()); }

  void draw(operand& target, double low, double high) { target.assign(random.many_between(target.size(), low, high)); }

  /// For an option that is either a device operand or, where that does not exist, a fixed number.
  static fo::scalar scalar_of(const operand& on_device, float fixed) {
    return on_device.exists() ? fo::on_device(on_device.data<float>()) : fo::scalar(fixed);
  }
  static double value_of(const operand& on_device, float fixed) { return on_device.exists() ? on_device[0] : fixed; }

  static void expect_if_exists(const operand& target, const expectation& expected) {
    if (target.exists()) target.expect(expected);
  }

 private:
  [[nodiscard]] fo::extents shape_for(role kind) const {
    return {kind == role::matrix || kind == role::per_row ? rows : 1,
            kind == role::matrix || kind == role::per_column ? cols : 1};
  }

  operand& add(const char* name, role kind, dtype type, fo::extents shape, bool exists) {
    placement place = spec_.place(name, shape.cols, random);
    if (kind != role::matrix && kind != role::table) place.stride = placement::dense;
    if (kind == role::matrix || kind == role::per_row) place.leading_rows = spec_.leading_rows;
    owned_.push_back(exists ? std::make_unique<operand>(name, kind, type, shape, place)
                            : std::make_unique<operand>(name, kind, type, fo::extents{}, placement{}));
    operand& added = *owned_.back();
    if (exists) {
      operands_.push_back(&added);
    } else {
      added.view = {};
    }
    return added;
  }

  problem_spec spec_;
  std::vector<std::unique_ptr<operand>> owned_;
  std::vector<operand*> operands_;
};

using problem_pointer = std::unique_ptr<problem>;

}  // namespace fusedops_test
