#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

/// Settles the imports and the IR version, and adds to the result what the target still refuses.
Proposed fit_file_to_target(Job& job);

}  // namespace onnx_rewrite::passes
