#pragma once

#include <optional>
#include <vector>

#include "ir/fact.h"

namespace onnx_rewrite::passes {

/// Marks an axis whose elements the operator combines, picks from or moves.
constexpr int kMixed = -1;

/// The axes along which an operator treats every position alike and on its own.
struct AxisMapping {
  /// For each axis of each operand, the axis of the first result that it leads to, or kMixed.
  /// An operand without a list is mixed throughout.
  std::vector<std::vector<int>> operands;
  /// Whether an operand of size 1 is broadcast along a mapped axis.
  bool broadcasts = false;
};

/// Nothing if the operator is not covered, or if a rank or a parameter is unknown.
std::optional<AxisMapping> axis_mapping_of(const Node& node);

/// Whether all operands are broadcast to the result.
bool is_broadcasting(const Node& node);
bool is_recurrent(const Node& node);

}  // namespace onnx_rewrite::passes
