#pragma once

#include <vector>

#include "ops/kernel.h"
#include "ops/math/operands.h"

namespace onnx_rewrite::ops::numeric {

/// Along the middle axis of `lanes`. `x` holds floats or doubles.
Tensor softmax(const Tensor& x, const Lanes& lanes);

std::vector<OpDef> softmax_kernels();

}  // namespace onnx_rewrite::ops::numeric
