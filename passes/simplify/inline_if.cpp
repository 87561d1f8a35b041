#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

Outcome inline_if(Node& node, Rewriter& rewriter) {
  const Interval condition = fact_of(node.input(0)).range;
  if (condition.low != condition.high) return declined("the condition is not known");
  const Attribute* branch =
      find_attribute(node.attributes, condition.low != 0 ? "then_branch" : "else_branch");
  const auto* body = branch != nullptr ? std::get_if<Subgraph>(&branch->value) : nullptr;
  if (body == nullptr || !(*body)->inputs().empty()) return declined("the branch is invalid");

  rewrite::Edit edit(rewriter, node);
  return edit.replace(edit.inline_body(**body, {}));
}

}  // namespace onnx_rewrite::passes
