#include <algorithm>

#include "passes/simplify/passes.h"
#include "passes/simplify/sized_split.h"
#include "rewrite/edit.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {

Outcome split_into_chunks(Node& node, Rewriter& rewriter) {
  if (!shape::has_parameter(node, "split") || is_sized_split(node)) return {};
  const auto sizes = shape::symbolic_parameter(node, "split");
  if (!sizes || sizes->size() != node.outputs().size()) return declined("the sizes are unknown");
  if (!provably_le(1, sizes->back())) return declined("the last part may be empty");

  const int64_t count = std::ssize(*sizes);
  Dim total = 0;
  for (const Dim& size : *sizes) total = total + size;
  // Only `num_outputs` allows a smaller last part, and the parts before it are rounded up.
  const Dim chunk = node.opset >= 18 ? ceil_div(total, count) : sizes->back();
  if (!std::all_of(sizes->begin(), sizes->end() - 1,
                   [&](const Dim& size) { return size == chunk; })) {
    return declined("the sizes are not those of chunks");
  }

  Attributes changes = {{"split", OpaqueAttribute()}};
  if (node.opset >= 18) changes.push_back({"num_outputs", count});
  rewrite::Edit edit(rewriter, node);
  return edit.replace(edit.add_like(node, {node.input(0)}, changes).outputs());
}

}  // namespace onnx_rewrite::passes
