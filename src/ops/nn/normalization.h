#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

struct Standardized {
  Tensor values;
  // These keep the normalised axes, at size 1.
  Tensor mean;
  Tensor inverse_deviation;
};

/// Gives the axes from `axis` on mean 0 and variance 1, or, if not `centers`, only a mean square
/// of 1. The results have the compute type of `x`.
Standardized standardize(const Tensor& x, size_t axis, float epsilon, bool centers);

/// x * scale + shift, in the type of `x`, which is float or double. The others broadcast to it.
Tensor scale_and_shift(const Node& node, const Tensor& x, const Tensor& scale, const Tensor& shift);

/// An input that is zero if it is omitted.
Tensor shift_input(const Call& call, size_t index);

/// LayerNormalization, or RMSNormalization if not `centers`. `values` is the result.
Standardized normalize_layer(const Call& call, bool centers);

}  // namespace onnx_rewrite::ops::numeric
