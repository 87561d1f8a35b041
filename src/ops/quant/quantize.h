#pragma once

#include <vector>

#include "ops/convert.h"
#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

/// Rounds floats that are already divided by their scale, adds the zero point, and saturates to
/// that one's type.
Tensor round_to_quantized(const Node& node, const Tensor& steps, const Tensor& zero_point,
                          CastOptions options = {});

struct Quantized {
  Tensor values;
  Tensor scale;
  Tensor zero_point;
};

/// DynamicQuantizeLinear
Quantized quantize_dynamically(const Node& node, const Tensor& x);

}  // namespace onnx_rewrite::ops::numeric
