#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

Proposed convert_float_type(Job& job);

}  // namespace onnx_rewrite::passes
