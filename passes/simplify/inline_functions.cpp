#include "ir/clone.h"
#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

Outcome inline_functions(Node& node, Rewriter& rewriter) {
  const Function* function = rewriter.model().functions.called_by(node);
  if (function == nullptr) return {};
  Opsets& imported = node.graph().opsets();
  for (const auto& [domain, version] : function->body->opsets()) {
    if (imported.contains(domain) && imported[domain] != version) {
      return declined("the function imports another opset than its caller");
    }
  }
  imported.insert(function->body->opsets().begin(), function->body->opsets().end());

  rewrite::Edit edit(rewriter, node);
  const Values outputs =
      edit.inline_body(*function->body, node.inputs(), attributes_of_call(node, *function));
  return edit.replace(outputs);
}

}  // namespace onnx_rewrite::passes
