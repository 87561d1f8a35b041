#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

enum class Fold : uint8_t { Sum, Product, Max, Min };

/// One for each axis of a tensor: whether it is reduced.
using AxisMask = std::vector<bool>;

/// The axes from `first` on.
AxisMask axes_from(int64_t first, int64_t rank);

/// Keeps the reduced axes, at size 1. Floating-point numbers come out as doubles.
Tensor reduce(const Tensor& x, const AxisMask& axes, Fold fold);
/// Like `reduce`, for floating-point numbers.
Tensor reduce_mean(const Node& node, const Tensor& x, const AxisMask& axes);

}  // namespace onnx_rewrite::ops::numeric
