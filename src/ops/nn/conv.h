#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernel.h"
#include "ops/nn/window.h"

namespace onnx_rewrite::ops::numeric {

/// The sizes of a convolution, checked against each other.
struct ConvShape {
  ConvShape(const Node& node, const Tensor& x, const Tensor& weights);

  Window window;
  int64_t batch;
  int64_t groups;
  // In each group.
  int64_t channels;
  int64_t filters = 0;
};

/// Operands hold floats or doubles, all the same. The node gives Conv's attributes.
Tensor convolve(const Node& node, const Tensor& x, const Tensor& weights, const Tensor& bias);

/// For floats that hold whole numbers from -255 to 255. The bias and the exact result are int32.
Tensor convolve_levels(const Node& node, const Tensor& x, const Tensor& weights,
                       const Tensor& bias);

/// Input `index`, widened, as a list of `count` biases; zeros if it is omitted.
Tensor bias_input(const Call& call, size_t index, int64_t count);

}  // namespace onnx_rewrite::ops::numeric
