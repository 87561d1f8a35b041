#include "ops/quant/integer_products.h"

#include "ops/families.h"
#include "ops/math/arithmetic.h"
#include "ops/math/broadcast.h"
#include "ops/math/matmul.h"
#include "ops/nn/conv.h"
#include "ops/quant/quantize.h"

namespace onnx_rewrite::ops::numeric {
namespace {

constexpr int64_t kRows = -2;
constexpr int64_t kColumns = -1;

Tensor scale_input(const Call& call, size_t index, const Tensor& sums, int64_t axis) {
  return along_axis(call.node, convert(float_input(call, index), DataType::Float), sums, axis);
}

/// The QLinear operators agree on where their scales and their output's zero point are.
Data requantize(const Call& call, const Tensor& sums, int64_t first_axis, int64_t second_axis) {
  const Node& node = call.node;
  const Tensor unit = multiply(node, scale_input(call, 1, sums, first_axis),
                               scale_input(call, 4, sums, second_axis));
  const Tensor factor = divide(node, unit, scale_input(call, 6, sums, first_axis));
  const Tensor steps = multiply(node, convert(sums, DataType::Float), factor);
  return {
      round_to_quantized(node, steps, along_axis(node, number_input(call, 7), sums, first_axis))};
}

Data run_qlinear_matmul(const Call& call) {
  const Tensor sums = centered_product(call.node, centered_input(call, 0, 2, kRows),
                                       centered_input(call, 3, 5, kColumns));
  return requantize(call, sums, kRows, kColumns);
}

Tensor zero_bias(const Tensor& weights) {
  require_min_rank(weights, 3, "w");
  return Tensor::zeros(DataType::Int32, {weights.sizes()[0]});
}

Tensor centered_integers(const Call& call, size_t index, size_t zero_index, int64_t axis) {
  integer_input(call, index);
  return centered_input(call, index, zero_index, axis);
}

Data run_matmul_integer(const Call& call) {
  return {matmul_levels(call.node, centered_integers(call, 0, 2, kRows),
                        centered_integers(call, 1, 3, kColumns))};
}

Data run_conv_integer(const Call& call) {
  const Tensor weights = centered_integers(call, 1, 3, 0);
  return {
      convolve_levels(call.node, centered_integers(call, 0, 2, 1), weights, zero_bias(weights))};
}

Data run_qlinear_conv(const Call& call) {
  const Tensor weights = centered_integers(call, 3, 5, 0);
  Tensor bias = zero_bias(weights);
  if (call.has(8)) {
    require_sizes(typed_input(call, 8, DataType::Int32), bias.sizes(), "B");
    bias = call.tensor(8);
  }
  const Tensor sums = convolve_levels(call.node, centered_integers(call, 0, 2, 1), weights, bias);
  return requantize(call, sums, 1, 1);
}

/// Weights are centred anew in each run, so a second copy of them would show in its time.
void subtract_in_place(const Node& node, Tensor& values, const Tensor& offsets) {
  with_float_type(values.type(), [&]<typename T>(T) {
    Broadcast(node, {values.sizes(), offsets.sizes()}).for_each([&](const Broadcast::Stretch& at) {
      T* value = mutable_elements<T>(values) + at.output;
      const T* offset = elements<T>(offsets) + at.start[1];
      if (at.step[1] == 0) {
        for (const T shared = *offset; T& each : std::span(value, at.count)) each -= shared;
      } else {
        for (int64_t i = 0; i < at.count; ++i) value[i] -= offset[i];
      }
    });
  });
}

}  // namespace

Tensor along_axis(const Node& node, const Tensor& parameter, const Tensor& target, int64_t axis) {
  if (parameter.count() == 1) return parameter.view_as({});
  Tensor aligned = parameter;
  if (parameter.rank() == 1) {
    const auto position = static_cast<int64_t>(resolve_axis(axis, target.rank()));
    aligned = aligned_at(parameter, position, target.rank());
  }
  expect_broadcasts_to(node, aligned, target.sizes());
  return aligned;
}

Tensor centered_input(const Call& call, size_t index, size_t zero_index, int64_t axis) {
  const Tensor& input = number_input(call, index);
  if (bits_of(input.type()) != 8) {
    fail(call.node, "input {} is {}, but must hold 8-bit numbers", index, describe(input));
  }
  const DataType type = is_integer(input.type()) ? DataType::Float : DataType::Double;
  Tensor values = convert(input, type);
  if (!call.has(zero_index)) return values;
  const Tensor zero_point = convert(typed_input(call, zero_index, input.type()), type);
  subtract_in_place(call.node, values, along_axis(call.node, zero_point, values, axis));
  return values;
}

Tensor centered_product(const Node& node, const Tensor& a, const Tensor& b) {
  if (a.type() == DataType::Float && b.type() == DataType::Float) return matmul_levels(node, a, b);
  return matmul(node, convert(a, DataType::Double), convert(b, DataType::Double));
}

std::vector<OpDef> integer_product_kernels() {
  return {
      {"ConvInteger", run_conv_integer},
      {"MatMulInteger", run_matmul_integer},
      {"QLinearConv", run_qlinear_conv},
      {"QLinearMatMul", run_qlinear_matmul},
  };
}

}  // namespace onnx_rewrite::ops::numeric
