#pragma once

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

/// `x` plus input `index`, if that is given. It must broadcast to `x`.
Tensor plus_input(const Call& call, const Tensor& x, size_t index);

/// The product of two centred operands as floats, times the first one's scale and times input
/// `scale_index`, which may hold a scale for each column.
Tensor dequantized_product(const Call& call, const Tensor& a, const Tensor& a_scale,
                           const Tensor& b, size_t scale_index);

}  // namespace onnx_rewrite::ops::numeric
