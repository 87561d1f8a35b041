#include "eval/evaluator.h"
#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

/// Up to this many users are compared one by one.
constexpr size_t kFewUsers = 32;

bool same_inputs(const Node& a, const Node& b) {
  return a.inputs() == b.inputs() || (rewrite::commutes(a) && b.inputs().size() == 2 &&
                                      a.input(0) == b.input(1) && a.input(1) == b.input(0));
}

/// Whether `duplicate` gives all that `node` does, is visible to it, and is the one of the two to
/// keep.
bool can_stand_for(const Node& duplicate, const Node& node) {
  if (&duplicate == &node || duplicate.op_type != node.op_type || duplicate.domain != node.domain ||
      duplicate.overload != node.overload || duplicate.outputs().size() != node.outputs().size() ||
      !same_inputs(duplicate, node) || !identical(duplicate.attributes, node.attributes)) {
    return false;
  }
  if (&duplicate.graph() != &node.graph()) return duplicate.graph().encloses(node.graph());
  return rewrite::comes_first(duplicate, node);
}

const Node* find_counterpart(const Node& node, const Value& shared, Rewriter& rewriter) {
  if (shared.uses().size() <= kFewUsers) {
    for (const Use& use : shared.uses()) {
      if (can_stand_for(*use.node, node)) return use.node;
    }
    return nullptr;
  }
  for (const Node* candidate : rewriter.cse_table().candidates(node, shared)) {
    if (can_stand_for(*candidate, node)) return candidate;
  }
  return nullptr;
}

}  // namespace

Outcome merge_duplicates(Node& node, Rewriter& rewriter) {
  // A duplicate reads the same inputs, so it is among the users of the least used one.
  const Value* rarest = nullptr;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && (rarest == nullptr || input->uses().size() < rarest->uses().size())) {
      rarest = input;
    }
  }
  const Node* duplicate = rarest != nullptr ? find_counterpart(node, *rarest, rewriter) : nullptr;
  if (duplicate == nullptr) return {};
  if (!eval::is_pure(node, rewriter.model())) return declined("its result may differ between runs");
  return rewrite::Edit(rewriter, node).replace(duplicate->outputs());
}

}  // namespace onnx_rewrite::passes
