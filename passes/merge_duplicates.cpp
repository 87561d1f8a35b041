#include <algorithm>

#include "eval/evaluator.h"
#include "passes/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

bool same_inputs(const Node& a, const Node& b) {
  if (a.inputs() == b.inputs()) return true;
  const bool commutes = a.is("Add") || a.is("Mul") || a.is("And") || a.is("Or") || a.is("Equal");
  return commutes && a.opset >= 7 && a.inputs().size() == 2 && b.inputs().size() == 2 &&
         a.input(0) == b.input(1) && a.input(1) == b.input(0);
}

/// Whether `twin` gives all that `node` does, is visible to it, and is the one of the two to keep.
bool can_stand_for(const Node& twin, const Node& node) {
  if (&twin == &node || twin.op_type != node.op_type || twin.domain != node.domain ||
      twin.overload != node.overload || twin.outputs().size() != node.outputs().size() ||
      !same_inputs(twin, node) || !identical(twin.attributes, node.attributes)) {
    return false;
  }
  if (&twin.graph() != &node.graph()) return twin.graph().encloses(node.graph());
  return std::pair(twin.origin, twin.id()) < std::pair(node.origin, node.id());
}

}  // namespace

Outcome merge_duplicates(Node& node, Rewriter& rewriter) {
  // A twin reads the same inputs, so it is among the users of the least used one.
  const Value* rarest = nullptr;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && (rarest == nullptr || input->uses().size() < rarest->uses().size())) {
      rarest = input;
    }
  }
  if (rarest == nullptr) return {};
  const auto twin = std::ranges::find_if(
      rarest->uses(), [&](const Use& use) { return can_stand_for(*use.node, node); });
  if (twin == rarest->uses().end()) return {};
  if (!eval::is_pure(node, rewriter.model())) return declined("its result may differ between runs");
  return rewrite::Edit(rewriter, node).replace(twin->node->outputs());
}

}  // namespace onnx_rewrite::passes
