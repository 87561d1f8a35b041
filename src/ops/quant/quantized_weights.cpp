#include "ops/quant/quantized_weights.h"

#include <algorithm>

#include "ops/math/arithmetic.h"
#include "ops/math/matmul.h"
#include "ops/operands.h"
#include "ops/quant/integer_products.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {

QuantizedWeights::QuantizedWeights(const Call& call, size_t index, size_t scale_index,
                                   int64_t direction)
    : node_(&call.node) {
  const Tensor& weights = integer_input(call, index);
  if (bits_of(weights.type()) != 8) {
    fail(call.node, "input {} is {}, but must hold 8-bit numbers", index, describe(weights));
  }
  const auto own_part = [&](size_t input, DataType type) {
    const Tensor& parameter = typed_input(call, input, type);
    Ints sizes = {weights.sizes().front()};
    if (parameter.rank() > 1) sizes.push_back(weights.sizes().back());
    require_sizes(parameter, sizes, fmt::format("input {}", input));
    return select_position(parameter, 0, direction);
  };
  scales_ = own_part(scale_index, DataType::Float);
  const Data operands = {select_position(weights, 0, direction),
                         own_part(scale_index + 1, weights.type())};
  levels_ = centered_input({call.node, operands}, 0, 1, -1);
}

void QuantizedWeights::add_product(const float* operand, int64_t rows, float* sums) const {
  const Node& node = *node_;
  Tensor values = Tensor::uninitialized(DataType::Float, {rows, levels_.sizes().front()});
  std::copy_n(operand, values.count(), mutable_elements<float>(values));
  const Quantized quantized = quantize_dynamically(node, values);
  const Data operands = {quantized.values, quantized.zero_point};
  const Tensor steps = matmul_levels(node, centered_input({node, operands}, 0, 1, 0), levels_);
  const Tensor terms =
      multiply(node, convert(steps, DataType::Float), multiply(node, quantized.scale, scales_));
  for (const float term : terms.data<float>()) *sums++ += term;
}

}  // namespace onnx_rewrite::ops::numeric
