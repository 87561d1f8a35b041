#include <algorithm>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

bool is_only_output(const Value& value) {
  return !value.uses().empty() &&
         std::ranges::all_of(value.uses(), [](const Use& use) { return use.node->is_sink(); });
}

}  // namespace

void tie_constants(Graph& root, Rewriter& rewriter) {
  for (Value* constant : root.constants()) {
    if (!constant->is_constant() || constant->uses().empty()) continue;
    Value& duplicate = rewriter.canonical(*constant);
    if (&duplicate == constant) continue;
    rewrite::Edit edit(rewriter, root.sink());
    // An output's name is its port's, so the constant that nodes read is the one to keep.
    if (!is_only_output(*constant) && is_only_output(duplicate)) {
      edit.substitute(&duplicate, constant);
    } else {
      edit.substitute(constant, &duplicate);
    }
    edit.commit();
  }
}

}  // namespace onnx_rewrite::passes
