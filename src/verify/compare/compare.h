#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "ir/datum.h"
#include "verify/compare/tolerance.h"

namespace onnx_rewrite::verify {

/// How far floats may differ. Every other type is compared exactly.
enum class Strictness : uint8_t {
  /// Two stored constants: even the sign of zero counts.
  Bitwise,
  /// Nothing was summed, so each element is within a few roundings of its own size.
  PerElement,
  /// A few operators were regrouped. Sums cancel, so errors go by the size of the whole tensor.
  Local,
  /// Rounding has piled up through a whole model.
  Accumulated,
};

struct Comparison {
  /// Empty if the two agree.
  std::string difference;
  /// The largest error over the largest expected magnitude.
  double error = 0;
  /// The difference is small enough that an ill-conditioned original could explain it.
  bool may_be_rounding = false;
  bool empty = false;
  bool all_nan = false;

  bool agrees() const { return difference.empty(); }
};

/// `disturbed` is `expected` computed again from jittered operands. What that moved is rounding
/// noise, and widens a Local tolerance.
Comparison compare(const Datum& expected, const Datum& actual, Strictness strictness,
                   const Tolerance& tolerance = {}, const Datum* disturbed = nullptr);

/// Moves each float by about one rounding. Whole numbers stay, since they may be sizes or masks.
Datum jitter(const Datum& datum, std::mt19937_64& random);

}  // namespace onnx_rewrite::verify
