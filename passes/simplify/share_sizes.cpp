// Value numbering for shape arithmetic. In topological order, a value with symbolic contents is
// replaced by an earlier one with the same, or is rebuilt from the sizes at hand in fewer nodes.

#include "ir/order.h"
#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/size_builder.h"

namespace onnx_rewrite::passes {
namespace {

bool holds_symbols(const Fact& fact) {
  return fact.contents && !fact.rounded && !as_constants(*fact.contents);
}

int64_t saving_of(rewrite::Edit& edit, Value* replacement) {
  if (replacement == nullptr) return 0;
  edit.substitute(edit.root().output(), replacement);
  return edit.balance().saved_nodes();
}

bool rebuild_sizes(Node& node, const KnownSizes& known, Rewriter& rewriter) {
  const Fact& fact = fact_of(node.output());
  if (node.outputs().size() != 1 || !holds_symbols(fact)) return false;
  rewrite::Edit edit(rewriter, node);
  if (Value* duplicate = known.holding(fact)) return edit.replace(duplicate).fired;
  if (fact.type != DataType::Int64 || fact.rank() > 1) return false;
  Value* rebuilt = fact.rank() == 0 ? build_size(edit, known, fact.contents->front())
                                    : build_sizes(edit, known, *fact.contents);
  return saving_of(edit, rebuilt) > 0 && edit.commit();
}

/// Many targets give one result, and another may be at hand or cheaper to build.
bool retarget_reshape(Node& node, const KnownSizes& known, Rewriter& rewriter) {
  const Fact& result = fact_of(node.output());
  if (!node.is("Reshape") || node.input(1) == nullptr || node.input(1)->is_constant() ||
      !result.has_rank() || node.has_attribute_reference()) {
    return false;
  }
  const auto rebuild = [&](rewrite::Edit& edit, const Dims& target) -> int64_t {
    Value* sizes = build_sizes(edit, known, target);
    if (sizes == nullptr) return 0;
    edit.allow_other_shapes();
    const Attributes copy_zeros = {{"allowzero", OpaqueAttribute()}};
    return saving_of(edit, edit.add_like(node, {node.input(0), sizes}, copy_zeros).output());
  };

  std::optional<Dims> best;
  int64_t best_saving = 0;
  for (const Dims& target : reshape_targets(fact_of(node.input(0)), *result.dims)) {
    rewrite::Edit trial(rewriter, node);
    const int64_t saving = rebuild(trial, target);
    if (saving <= best_saving) continue;
    best = target;
    best_saving = saving;
  }
  rewrite::Edit edit(rewriter, node);
  return best && rebuild(edit, *best) > 0 && edit.commit();
}

void share_in(Graph& graph, const KnownSizes* outer, Rewriter& rewriter) {
  KnownSizes known(outer);
  const auto record_outputs = [&](const Node& node) {
    for (Value* output : node.outputs()) {
      if (output != nullptr) known.record(*output);
    }
  };
  for (Value* input : graph.inputs()) known.record(*input);
  for (Node* node : topological_order(graph)) {
    if (node->erased()) continue;
    if (node->domain.empty()) {
      for (Graph* body : node->subgraphs()) share_in(*body, &known, rewriter);
    }
    try {
      if (rebuild_sizes(*node, known, rewriter) || retarget_reshape(*node, known, rewriter)) {
        for (const Node* added : rewriter.take_added_nodes()) record_outputs(*added);
        continue;
      }
    } catch (const TooComplex&) {  // NOLINT(bugprone-empty-catch): the node stays as it is
    }
    record_outputs(*node);
  }
}

}  // namespace

void share_sizes(Graph& root, Rewriter& rewriter) {
  share_in(root, nullptr, rewriter);
}

}  // namespace onnx_rewrite::passes
