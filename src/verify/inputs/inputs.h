#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/datum.h"
#include "ir/model.h"

namespace onnx_rewrite::verify {

/// What the user has settled, by the input's name.
struct GivenInputs {
  std::map<std::string, Ints> sizes = {};
  std::map<std::string, Tensor> data = {};
};

/// Both ends are included.
struct Range {
  double low = 0;
  double high = 0;

  bool contains(double number) const { return number >= low && number <= high; }
};
/// By the input's name, the values that are generated for it.
using Ranges = std::map<std::string, Range>;

/// The model's input of this name; the empty name stands for the only one without a default.
/// Throws Error, listing the inputs, if there is none.
Value& input_named(const Model& model, const std::string& name);

/// Spells out the empty name, and names in which `*` stands for any text; a plain name goes before
/// those. Throws Error if anything contradicts the inputs' declared types.
GivenInputs checked(const Model& model, const GivenInputs& given);
Ranges checked_ranges(const Model& model, const Ranges& ranges);

/// One datum for each input of the model: what is given, else its default, else seeded values that
/// its readers accept, at small sizes that suit the graph.
Data seeded_inputs(const Model& model, const GivenInputs& given, uint64_t seed);

/// One element for each input of the model.
using InputSizes = std::vector<Ints>;

/// How the values of one run are drawn.
struct Draw {
  /// Halves give ties, zeros and the cases that rounding modes differ on.
  enum class Floats : uint8_t { Normal, Positive, Halves };
  enum class Integers : uint8_t { ForReaders, ZeroOrOne, One };
  enum class Defaults : uint8_t { Keep, OverrideFloats, OverrideAll };

  uint64_t seed = 0;
  /// The standard deviation of floats.
  double amplitude = 1;
  Floats floats = Floats::Normal;
  Integers integers = Integers::ForReaders;
  Defaults defaults = Defaults::Keep;
  /// Bit i is the first element of the i-th mask or boolean input; its last is the opposite.
  uint64_t flags = ~uint64_t{0};
  /// These inputs are spread evenly over their range, whatever the fields above say.
  Ranges ranges = {};
};

/// Throws Unsupported if an input is huge, or of a type that can't be drawn.
Data draw_inputs(const Model& model, const InputSizes& sizes, const GivenInputs& given,
                 const Draw& draw);

}  // namespace onnx_rewrite::verify
