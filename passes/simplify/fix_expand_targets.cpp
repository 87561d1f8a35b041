#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

Outcome fix_expand_targets(Node& node, Rewriter& rewriter) {
  if (node.input(1) == nullptr || node.input(1)->is_constant()) return {};
  const Fact& data = fact_of(node.input(0));
  const Fact& result = fact_of(node.output());
  if (!data.has_rank() || !result.has_rank()) return declined("a rank is unknown");

  Ints target;
  const int64_t added_axes = result.rank() - data.rank();
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const Dim& size = (*result.dims)[axis];
    const bool is_kept = axis >= added_axes && (*data.dims)[axis - added_axes] == size;
    if (!is_kept && !size.is_constant()) return declined("it expands to a dynamic size");
    target.push_back(is_kept ? 1 : size.offset());
  }
  rewrite::Edit edit(rewriter, node);
  return edit.replace(edit.add_like(node, {node.input(0), edit.ints(target)}).output());
}

}  // namespace onnx_rewrite::passes
