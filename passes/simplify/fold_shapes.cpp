#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "rewrite/folding.h"

namespace onnx_rewrite::passes {

Outcome fold_shapes(Node& node, Rewriter& rewriter) {
  rewrite::Edit edit(rewriter, node);
  bool found = false;
  for (Value* output : node.outputs()) {
    const Fact& fact = fact_of(output);
    if (!fact.value || output->uses().empty()) continue;
    if (rewrite::reads_only_constants(node)) return {};
    edit.substitute(output, edit.constant(*fact.value));
    found = true;
  }
  return found ? edit.commit() : Outcome();
}

}  // namespace onnx_rewrite::passes
