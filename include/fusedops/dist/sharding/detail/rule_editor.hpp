// Puts rules together. A mistake goes into the rule's `error`, since constant expressions cannot return a status.
#pragma once

#include "../rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The axes of the dimensions from `first` up to `last`.
constexpr bounded_text axes_of(const sharding::tensor& tensor, int first, int last) {
  bounded_text names;
  for (int i = first; i < last; ++i) {
    names.add(tensor.dimensions[i].axis);
    if (tensor.dimensions[i].inner != 0) names.add(tensor.dimensions[i].inner);
  }
  return names;
}

constexpr bounded_text axes_of(const sharding::tensor& tensor) { return axes_of(tensor, 0, tensor.dimensions.size()); }

/// Appends the dimensions from `first` up to `last`.
constexpr void copy_dimensions(sharding::tensor& to, const sharding::tensor& from, int first, int last) {
  for (int i = first; i < last; ++i) to.dimensions.add(from.dimensions[i]);
}

class rule_editor {
 public:
  sharding::rule rule;

  constexpr explicit rule_editor(const sharding::rule& start) : rule(start) {}

  constexpr explicit rule_editor(const char* op, std::string_view leading = "") {
    rule.op = op;
    for (const char letter : leading) {
      if (letter == ' ') continue;
      if (!require(is_letter(letter), "the leading axes must be letters")) break;
      require(rule.leading.add(letter), "there are too many leading axes");
    }
  }

  constexpr bool require(bool condition, const char* error) {
    if (!condition && rule.ok()) rule.error = error;
    return condition;
  }

  constexpr rule_editor& input(std::string_view name, std::string_view dimensions) {
    return add(name, parsed(dimensions));
  }

  /// It is combined across all axes that it lacks, so it comes after the inputs.
  constexpr rule_editor& output(std::string_view name, std::string_view dimensions,
                                sharding::combine combines = sharding::combine::none) {
    sharding::tensor made = parsed(dimensions);
    made.is_output = true;
    made.combines = combines;
    const bounded_text own = axes_of(made);
    for (const sharding::axis& axis : rule.axes) {
      if (combines != sharding::combine::none && !own.contains(axis.name)) made.across.add(axis.name);
    }
    return add(name, made);
  }

  /// Adds it as `name` followed by `suffix`.
  constexpr rule_editor& add(std::string_view name, sharding::tensor made, std::string_view suffix = "") {
    made.name = {};
    require(made.name.add(name) && made.name.add(suffix), "a tensor's name has more than 31 characters");
    require(rule.find_tensor(made.name) < 0, "two tensors have the same name");
    require(rule.tensors.add(made), "there are more than 32 tensors");
    return *this;
  }

  /// Says how a tensor that is already there combines.
  constexpr rule_editor& summed(std::string_view name, std::string_view across) {
    if (!has(name)) return *this;
    tensor(name).combines = sharding::combine::sum;
    tensor(name).across = expanded(across);
    return *this;
  }

  constexpr rule_editor& whole(std::string_view axes, const char* why) {
    return restrict_axes(axes, sharding::split::never, why);
  }

  constexpr rule_editor& with_offset(std::string_view axes, const char* how) {
    return restrict_axes(axes, sharding::split::with_offset, how);
  }

  /// What is not linear in an output, such as its amax, cannot start from one rank's part of a sum.
  constexpr rule_editor& needs_final_values(std::string_view name) {
    if (!has(name)) return *this;
    whole(tensor(name).across, "an output that is fused with more work cannot be a partial sum");
    tensor(name).combines = sharding::combine::none;
    tensor(name).across = {};
    return *this;
  }

  constexpr bool has(std::string_view name) {
    return require(rule.find_tensor(name) >= 0, "a tensor is named that the rule does not have");
  }

  /// Only after `has`.
  constexpr sharding::tensor& tensor(std::string_view name) { return rule.tensors[rule.find_tensor(name)]; }

 private:
  static constexpr bool is_letter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
  }

  /// Without spaces, and with the leading axes in place of "...".
  constexpr bounded_text expanded(std::string_view notation) {
    bounded_text result;
    bool fits = true;
    for (std::size_t i = 0; i < notation.size(); ++i) {
      if (i + 2 < notation.size() && notation[i] == '.' && notation[i + 1] == '.' && notation[i + 2] == '.') {
        fits = result.add(rule.leading) && fits;
        i += 2;
      } else if (notation[i] != ' ') {
        fits = result.add(notation[i]) && fits;
      }
    }
    require(fits, "a list of axes is too long");
    return result;
  }

  constexpr rule_editor& restrict_axes(std::string_view axes, sharding::split splits, const char* note) {
    const bounded_text names = expanded(axes);
    for (const char name : std::string_view(names)) {
      const int place = rule.find_axis(name);
      if (!require(place >= 0, "an axis is named that the rule does not have")) break;
      if (rule.axes[place].splits >= splits) continue;
      rule.axes[place].splits = splits;
      rule.axes[place].note = note;
    }
    return *this;
  }

  constexpr char noted_axis(char name, bounded_text& seen) {
    require(is_letter(name), "dimensions are letters, pairs such as (h g), ... and one |");
    require(!seen.contains(name), "a tensor has an axis twice; a leading axis may have a letter of the op's own");
    seen.add(name);
    if (rule.find_axis(name) < 0) require(rule.axes.add({name}), "there are more than 16 axes");
    return name;
  }

  constexpr sharding::tensor parsed(std::string_view notation) {
    const bounded_text letters = expanded(notation);
    const std::string_view text = letters;
    sharding::tensor made;
    bounded_text seen;
    int bar = -1;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '|' && bar < 0) {
        bar = made.dimensions.size();
        continue;
      }
      const bool is_pair = text[i] == '(' && i + 3 < text.size() && text[i + 3] == ')';
      sharding::dimension next{noted_axis(text[is_pair ? i + 1 : i], seen)};
      if (is_pair) {
        next.inner = noted_axis(text[i + 2], seen);
        i += 3;
      }
      require(made.dimensions.add(next), "a tensor has more than 8 dimensions");
    }
    made.row_dimensions = bar >= 0 ? bar : larger(made.dimensions.size() - 1, 0);
    return made;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
