#include <algorithm>

#include "passes/common/unused.h"
#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

/// Dropping an output of these changes nothing but what is computed. BatchNormalization is not
/// among them: there the number of outputs selects training.
bool ends_in_droppable_output(const Node& node) {
  const bool may_drop = node.is("Dropout") || node.is("MaxPool") || node.is("LayerNormalization") ||
                        node.is("Unique");
  return may_drop && node.outputs().size() > 1 && node.outputs().back() != nullptr &&
         !is_read(node.outputs().back());
}

}  // namespace

Outcome remove_dead_code(Node& node, Rewriter& rewriter) {
  if (std::ranges::none_of(node.outputs(), is_read)) return rewrite::Edit(rewriter, node).commit();
  if (!ends_in_droppable_output(node)) return {};
  return rewrite::Edit(rewriter, node).amend([&] {
    while (ends_in_droppable_output(node)) Graph::omit_result(*node.outputs().back());
  });
}

}  // namespace onnx_rewrite::passes
