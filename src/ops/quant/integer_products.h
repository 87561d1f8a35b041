#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// Integer products run on floats, a block of terms at a time, whose sum a float holds exactly.

/// Input `index`, which holds 8-bit numbers, less the optional zero point that is input
/// `zero_index`, as floats if they are integers and else as doubles. A list of zero points runs
/// along `axis`, counted from the back if negative.
Tensor centered_input(const Call& call, size_t index, size_t zero_index, int64_t axis);

/// The matrix product of two such operands: int32 for integers, and else doubles.
Tensor centered_product(const Node& node, const Tensor& a, const Tensor& b);

/// A scale or a zero point, made to broadcast to `target`. A list runs along `axis`.
Tensor along_axis(const Node& node, const Tensor& parameter, const Tensor& target, int64_t axis);

}  // namespace onnx_rewrite::ops::numeric
