#pragma once

#include <set>
#include <string>

#include "pipeline/rewrite.h"
#include "passes/simplify/catalog.h"

// The steps of a rewrite that exist to honour options of onnxsim and onnxslim.

namespace onnx_rewrite {

/// Selects by `options.passes` and `options.skip`, and applies `options.fold_limit`.
void select_passes(passes::Catalog& catalog, const RewriteOptions& options);

/// The results that have a value_info.
std::set<std::string> names_with_value_info(const Model& model);
void keep_value_info_of(Model& model, const std::set<std::string>& names);

}  // namespace onnx_rewrite
