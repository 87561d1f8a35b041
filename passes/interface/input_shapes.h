#pragma once

#include "pipeline/rewrite.h"
#include "ir/model.h"

namespace onnx_rewrite {

/// Edits the declared types by `options.input_shapes`, then by `options.dims`.
void declare_input_shapes(Model& model, const RewriteOptions& options);

}  // namespace onnx_rewrite
