#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"

namespace onnx_rewrite::passes {

Outcome fix_reshape_targets(Node& node, Rewriter& rewriter) {
  if (node.input(1) == nullptr || node.input(1)->is_constant()) return {};
  const Fact& result = fact_of(node.output());
  if (!result.has_rank()) return declined("the rank of the result is unknown");

  rewrite::Edit edit(rewriter, node);
  // A -1 may give the same size as a quotient that we can't reduce.
  edit.allow_other_shapes();
  if (const auto target = constant_target(fact_of(node.input(0)), *result.dims)) {
    const Attributes copy_zeros = {{"allowzero", OpaqueAttribute()}};
    return edit.replace(
        edit.add_like(node, {node.input(0), edit.ints(*target)}, copy_zeros).output());
  }
  Value* reshaped = reshape_to(edit, node.input(0), *result.dims);
  if (reshaped == nullptr) return declined("more than one size can't be copied from the input");
  return edit.replace(reshaped);
}

}  // namespace onnx_rewrite::passes
