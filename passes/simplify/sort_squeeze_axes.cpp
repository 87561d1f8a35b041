#include <algorithm>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

// Until opset 11, ONNX's inference walks the axes once, and misses those that are out of order.
Outcome sort_squeeze_axes(Node& node, Rewriter& rewriter) {
  const Ints* axes = node.opset < 11 ? node.find<Ints>("axes") : nullptr;
  if (axes == nullptr || std::ranges::is_sorted(*axes)) return {};
  Ints sorted = *axes;
  std::ranges::sort(sorted);
  rewrite::Edit edit(rewriter, node);
  return edit.replace(edit.add_like(node, node.inputs(), {{"axes", sorted}}).output());
}

}  // namespace onnx_rewrite::passes
