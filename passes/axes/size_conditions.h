#pragma once

#include <vector>

#include "ir/fact.h"

namespace onnx_rewrite::passes {

/// Two sizes that must agree for a node to run. Both follow from the sizes of the model's inputs.
struct SizeCondition {
  const Node* node;
  Dim left;
  Dim right;
  /// Either may be 1 instead.
  bool broadcasts;
};

/// The conditions that the facts leave open, each with the first of the nodes that has it.
std::vector<SizeCondition> size_conditions(const std::vector<Node*>& nodes);

}  // namespace onnx_rewrite::passes
