#pragma once

#include "ops/nn/conv.h"

namespace onnx_rewrite::ops::numeric {

/// Whether each filter reads one channel of at most two axes, with no outlandish padding.
bool suits_depthwise(const ConvShape& shape);

void convolve_depthwise(const ConvShape& shape, const float* x, const float* weights,
                        const float* bias, float* y);

}  // namespace onnx_rewrite::ops::numeric
