#pragma once

#include <cstdint>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

/// The 8-bit weights of one direction of DynamicQuantizeLSTM. What they multiply is quantised anew
/// for each product, as DynamicQuantizeLinear would.
class QuantizedWeights {
 public:
  /// Input `index` is [directions, depth, columns]. Input `scale_index` has a scale for each
  /// direction, or for each of its columns, and the input after it has the zero points.
  QuantizedWeights(const Call& call, size_t index, size_t scale_index, int64_t direction);

  /// Adds the product of `rows` dense rows with the weights to `sums`.
  void add_product(const float* operand, int64_t rows, float* sums) const;

 private:
  const Node* node_;
  Tensor levels_;
  Tensor scales_;
};

}  // namespace onnx_rewrite::ops::numeric
