#pragma once

#include <filesystem>

#include "ir/error.h"
#include "passes/simplify/simplify.h"
#include "report/rewrite_result.h"
#include "verify/guard.h"

// Steps that rewriting, diffing and inspecting share.

namespace onnx_rewrite {

inline report::ModelFigures figures_of(const Model& model, const std::filesystem::path& path) {
  report::ModelFigures figures = {path};
  for (const Node* node : all_nodes(model)) {
    if (node->is("Constant")) continue;
    ++figures.nodes;
    ++figures.operators[operator_of(*node)];
  }
  return figures;
}

inline passes::SimplifyOptions simplify_options(const verify::Constraints& constraints) {
  return {.assumptions = {constraints.unequal_names},
          .bans = constraints.bans,
          .max_edits = constraints.max_edits,
          .exactness = {.origins = constraints.exact_origins}};
}

}  // namespace onnx_rewrite
