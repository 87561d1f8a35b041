#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/axis_formula.h"
#include "verify/inputs/inputs.h"

namespace onnx_rewrite::verify {

/// The sizes that a model's inputs can take, as functions of a few variables.
class SizeSpace {
 public:
  /// Which dynamic axes share a variable. Files seldom say all that they should.
  /// The first also reads names such as "past + sequence" as formulas.
  enum class Grouping : uint8_t { ByFormula, ByName, ByNameOrPosition, ByPosition, AllEqual };

  struct Variable {
    /// It leads some input of several axes, so it multiplies all the work.
    bool is_batch = false;
    /// If set, its value is the sum of these two variables.
    std::optional<std::pair<size_t, size_t>> sum = std::nullopt;
  };

  /// Where a variable occurs.
  struct Place {
    size_t input;
    size_t axis;
    size_t variable;
  };

  /// Given sizes are fixed, and so is every axis that shares a name with one of them.
  SizeSpace(const Model& model, const GivenInputs& given, Grouping grouping);

  /// `point` has a value for each variable.
  InputSizes sizes_at(Ints point) const;
  /// Puts `kept` in the place of another variable, which goes.
  void tie(size_t kept, size_t dropped);

  std::vector<Variable> variables;
  std::vector<Place> places;

 private:
  /// An axis whose name is a formula.
  struct Derived {
    size_t input;
    size_t axis;
    AxisFormula formula;
    /// If the user has settled its size, the formula's last variable follows from that.
    bool is_given;
  };

  SizesByName named_sizes(const Ints& point) const;
  void solve(const Derived& axis, Ints& point) const;

  InputSizes fixed_;
  SizesByName given_names_;
  std::map<std::string, size_t> variable_named_;
  std::vector<Derived> derived_;
};

/// The input's axes as it declares them; two dynamic ones if it does not.
std::vector<Axis> axes_of(const Value& input);

/// "image [1,3,64,96], mask [1,64]"; inputs that keep their default are left out.
std::string describe(const Model& model, const InputSizes& sizes);

}  // namespace onnx_rewrite::verify
