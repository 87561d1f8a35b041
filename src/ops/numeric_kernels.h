#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops {

/// The kernels that compute with numbers: math/, nn/, quant/ and microsoft/.
std::vector<OpDef> numeric_kernels();

}  // namespace onnx_rewrite::ops
