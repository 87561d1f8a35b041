#include "passes/simplify.h"

#include "ir/error.h"
#include "schema/schema.h"

namespace onnx_rewrite::passes {
namespace {

std::set<const Graph*> called_bodies(const Model& model) {
  std::set<const Graph*> called;
  if (model.functions.empty()) return called;
  for (const Node* node : all_nodes(model)) {
    if (const Function* function = model.function_called_by(*node))
      called.insert(function->body.get());
  }
  return called;
}

/// Functions that were never called are someone's library, and stay.
void drop_functions_no_longer_called(Model& model, const std::set<const Graph*>& called_before) {
  for (size_t count = 0; count != model.functions.size();) {
    count = model.functions.size();
    const std::set<const Graph*> called = called_bodies(model);
    std::erase_if(model.functions, [&](const Function& function) {
      return called_before.contains(function.body.get()) && !called.contains(function.body.get());
    });
  }
}

}  // namespace

Simplified simplify(Model& model, const Catalog& catalog, const SimplifyOptions& options) {
  const std::set<const Graph*> called = called_bodies(model);
  rewrite::Rewriter rewriter(model, {options.bans, options.max_edits, options.max_fold_growth});
  Strings warnings = rewrite::run_to_fixed_point(rewriter, catalog.enabled(), options.assumptions,
                                                 options.observer);
  if (model.graph->opset() > schema::newest_opset()) {
    warnings.push_back(fmt::format(
        "opset {} is newer than {}, the newest that this release knows; its nodes are left alone",
        model.graph->opset(), schema::newest_opset()));
  }
  drop_functions_no_longer_called(model, called);
  shape::declare_types(model);
  return {rewriter.journal(), std::move(warnings)};
}

}  // namespace onnx_rewrite::passes
