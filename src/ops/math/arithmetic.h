#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// Operands of one compute type, which broadcast. Integers wrap.
Tensor add(const Node& node, const Tensor& a, const Tensor& b);
Tensor subtract(const Node& node, const Tensor& a, const Tensor& b);
Tensor multiply(const Node& node, const Tensor& a, const Tensor& b);
/// Floating-point operands only.
Tensor divide(const Node& node, const Tensor& a, const Tensor& b);

/// The second input, lined up with the first as `broadcast` and `axis` ask before opset 7.
Tensor second_operand(const Call& call);

/// Signed overflow is undefined, so integers add and multiply as unsigned ones.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// A NaN on either side is the result.
template <typename T>
T larger(T a, T b) {
  return ((a < b) | (b != b)) ? b : a;  // NOLINT(misc-redundant-expression)
}
template <typename T>
T smaller(T a, T b) {
  return ((b < a) | (b != b)) ? b : a;  // NOLINT(misc-redundant-expression)
}

}  // namespace onnx_rewrite::ops::numeric
