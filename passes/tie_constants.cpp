#include "passes/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

void tie_constants(Graph& root, Rewriter& rewriter) {
  for (Value* constant : root.constants()) {
    if (!constant->is_constant() || constant->uses().empty()) continue;
    Value& twin = rewriter.canonical(*constant);
    if (&twin == constant) continue;
    rewrite::Edit edit(rewriter, root.sink());
    edit.substitute(constant, &twin);
    edit.commit();
  }
}

}  // namespace onnx_rewrite::passes
