#include "eval/evaluator.h"
#include "passes/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

/// Up to this many users are compared one by one.
constexpr size_t kFewUsers = 32;

bool same_inputs(const Node& a, const Node& b) {
  return a.inputs() == b.inputs() || (rewrite::commutes(a) && b.inputs().size() == 2 &&
                                      a.input(0) == b.input(1) && a.input(1) == b.input(0));
}

/// Whether `twin` gives all that `node` does, is visible to it, and is the one of the two to keep.
bool can_stand_for(const Node& twin, const Node& node) {
  if (&twin == &node || twin.op_type != node.op_type || twin.domain != node.domain ||
      twin.overload != node.overload || twin.outputs().size() != node.outputs().size() ||
      !same_inputs(twin, node) || !identical(twin.attributes, node.attributes)) {
    return false;
  }
  if (&twin.graph() != &node.graph()) return twin.graph().encloses(node.graph());
  return rewrite::comes_first(twin, node);
}

const Node* find_twin(const Node& node, const Value& shared, Rewriter& rewriter) {
  if (shared.uses().size() <= kFewUsers) {
    for (const Use& use : shared.uses()) {
      if (can_stand_for(*use.node, node)) return use.node;
    }
    return nullptr;
  }
  for (const Node* candidate : rewriter.lookalikes().candidates(node, shared)) {
    if (can_stand_for(*candidate, node)) return candidate;
  }
  return nullptr;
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
  const Node* twin = rarest != nullptr ? find_twin(node, *rarest, rewriter) : nullptr;
  if (twin == nullptr) return {};
  if (!eval::is_pure(node, rewriter.model())) return declined("its result may differ between runs");
  return rewrite::Edit(rewriter, node).replace(twin->outputs());
}

}  // namespace onnx_rewrite::passes
