// Lowerings that suit many operators.

#include <algorithm>

#include "ir/clone.h"
#include "passes/common/expansion.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "schema/schema.h"

namespace onnx_rewrite::passes::lowering {
namespace {

Outcome replace_by_expansion(Node& node, Rewriter& rewriter) {
  if (!node.domain.empty() || !node.subgraphs().empty()) return {};
  const std::optional<Function> function = expansion_of(node);
  if (!function || node.inputs().size() > function->body->inputs().size()) return {};

  // Its nodes will be read at the model's opset.
  const auto keeps_meaning = [&](const Node* inner) {
    const schema::Operator* there = schema::find_operator(inner->op_type, inner->opset);
    const schema::Operator* here = schema::find_operator(inner->op_type, node.opset);
    const bool only_gained_types = there != nullptr && here != nullptr &&
                                   there->input_names == here->input_names &&
                                   (there->since >= 13 || inner->is("ConstantOfShape"));
    return only_gained_types ||
           (here != nullptr && there != nullptr && here->since == there->since);
  };
  if (!std::ranges::all_of(function->body->nodes(), keeps_meaning)) {
    return declined("the standard defines it for another opset");
  }
  Builder build(rewriter, node);
  // A mask may not widen the scores, nor may axes of one letter differ. Inference cannot tell that
  // of the nodes that broadcast in their place.
  if (is_any(node, {"Attention", "Einsum"})) build.allow_other_shapes();
  Values arguments = node.inputs();
  arguments.resize(function->body->inputs().size());
  const Values results =
      build.inline_body(*function->body, arguments, attributes_of_call(node, *function));
  for (Node* added : build.new_nodes()) added->origin = node.origin;
  return build.replace(results);
}

}  // namespace

Outcome expand_standard_function(Node& node, Rewriter& rewriter) {
  return node.is("Einsum") ? Outcome() : replace_by_expansion(node, rewriter);
}

Outcome einsum_by_matmul(Node& node, Rewriter& rewriter) {
  return replace_by_expansion(node, rewriter);
}

Outcome halve_operand_list(Node& node, Rewriter& rewriter) {
  const Values& operands = node.inputs();
  if (operands.size() <= 2) return {};
  Builder build(rewriter, node);
  const auto combine = [&](const Values& part) {
    return part.size() == 1 ? part.front() : build.add(node.op_type, part, node.attributes);
  };
  const auto middle = operands.begin() + std::ssize(operands) / 2;
  Value* first = combine({operands.begin(), middle});
  Value* second = combine({middle, operands.end()});
  return build.replace(combine({first, second}));
}

// The order of an unsorted result is left open, so the sorted one will do.
Outcome sort_top_k(Node& node, Rewriter& rewriter) {
  if (node.get<int64_t>("sorted", 1) != 0) return {};
  Builder build(rewriter, node);
  return build.replace(build.add_like(node, node.inputs(), {{"sorted", int64_t{1}}}).outputs());
}

}  // namespace onnx_rewrite::passes::lowering
