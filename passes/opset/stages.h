#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

/// Lifts a model that is older than any runtime loads.
Proposed lift_legacy_opset(Job& job);
/// Converts to the opset that the options or the target ask for. If some nodes have no form there,
/// the first call only notes that in the job, and a second one gives up.
Proposed convert_to_wanted_opset(Job& job);
Proposed lower_ir_version(Job& job);

}  // namespace onnx_rewrite::passes
