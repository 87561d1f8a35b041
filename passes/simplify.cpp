#include "passes/simplify.h"

#include "ir/error.h"
#include "passes/unused.h"
#include "schema/schema.h"

namespace onnx_rewrite::passes {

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
