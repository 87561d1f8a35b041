#pragma once

#include "options/options.h"
#include "passes/simplify/catalog.h"

namespace onnx_rewrite {

/// Selects by `passes` and `skip`, which may use the names of onnxsim and onnxslim, and applies
/// their `fold_limit`. The options must outlive the catalog.
void select_passes(passes::Catalog& catalog, const Options& options);

}  // namespace onnx_rewrite
