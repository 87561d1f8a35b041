#pragma once

#include "ir/model.h"
#include "support/diagnostic.h"

namespace onnx_rewrite::passes {

/// Shortens the last part of each Split that asks for whole chunks of an axis too short for them,
/// and describes each repair. Throws Error for other sizes that are provably wrong, unless the node
/// may never run. The facts must be current, and stay so.
Diagnostics repair_split_sizes(Model& model);

}  // namespace onnx_rewrite::passes
