#pragma once

#include <unordered_set>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// The nodes at which one rounding more or less can change the model's outputs by a whole step.
/// They go by Node::origin, so the sets hold for whatever rewrites make of those nodes.
struct RoundingHazards {
  /// They compute from sizes and integers alone, and reach a Floor, a comparison or the like.
  /// Every runtime gets the same bits there, and models rely on the last one.
  std::unordered_set<Id> on_sizes;
  /// `on_sizes`, and the nodes that get there from float inputs with no weights on the way.
  std::unordered_set<Id> before_steps;
  /// All that a quantiser depends on. Among its many elements, some always lie on a boundary.
  std::unordered_set<Id> before_quantizers;
};

/// Needs no facts. With `lowers`, a quantiser may yet become arithmetic.
RoundingHazards find_rounding_hazards(const Model& model, bool lowers);

}  // namespace onnx_rewrite::passes
