#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

Proposed repair_splits(Job& job);

}  // namespace onnx_rewrite::passes
