#pragma once

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// The oldest opset that ONNX Runtime supports.
constexpr int kLiftedOpset = 7;

bool has_legacy_opset(const Model& model);

/// The same model at `kLiftedOpset`. Throws Error, naming a node, if that has no form there.
Model lift_opset(const Model& legacy);

}  // namespace onnx_rewrite::passes
