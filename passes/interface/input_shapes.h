#pragma once

#include "ir/model.h"
#include "options/options.h"

namespace onnx_rewrite::passes {

/// Edits the declared types by `options.input_shapes`, then by `options.dims`.
void declare_input_shapes(Model& model, const Options& options);

}  // namespace onnx_rewrite::passes
