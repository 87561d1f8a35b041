#pragma once

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// Runtimes do not load anything older.
constexpr int kOldestOpset = 7;

bool has_legacy_opset(const Model& model);

/// The same model at `kOldestOpset`. Throws Error, naming a node, if that has no form there.
Model lift_opset(const Model& legacy);

}  // namespace onnx_rewrite::passes
