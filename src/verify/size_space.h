#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "verify/inputs.h"

namespace onnx_rewrite::verify {

/// The sizes that a model's inputs can take, as functions of a few variables.
class SizeSpace {
 public:
  /// Which dynamic axes share a variable. Files seldom say all that they should.
  enum class Grouping : uint8_t { ByName, ByNameOrPosition, ByPosition, AllEqual };

  struct Variable {
    /// It leads some input of several axes, so it multiplies all the work.
    bool is_batch = false;
    /// Something is concatenated onto it, as onto a key-value cache.
    bool may_be_empty = false;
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
  InputSizes sizes_at(const Ints& point) const;

  std::vector<Variable> variables;
  std::vector<Place> places;

 private:
  InputSizes fixed_;
};

/// "image [1,3,64,96], mask [1,64]"; inputs that keep their default are left out.
std::string describe(const Model& model, const InputSizes& sizes);

}  // namespace onnx_rewrite::verify
