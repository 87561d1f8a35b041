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
    // An output's name is its port's, so the name that other readers know can stay too.
    const bool keeps_name = twin.is_graph_output() && !constant->is_graph_output();
    if (edit.commit() && keeps_name) twin.name = constant->name;
  }
}

}  // namespace onnx_rewrite::passes
