#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// ONNX Runtime's own operators, as its optimiser and its quantisers write them into models.
std::vector<OpDef> fused_kernels();
std::vector<OpDef> attention_kernels();
std::vector<OpDef> block_quantized_kernels();

}  // namespace onnx_rewrite::ops::numeric
