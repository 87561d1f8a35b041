#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

/// Cuts the graph as the options ask, and declares the input shapes that they give, each for an
/// input from before or after the cut.
Proposed cut_and_declare_shapes(Job& job);
Proposed rename_to_identifiers(Job& job);

}  // namespace onnx_rewrite::passes
