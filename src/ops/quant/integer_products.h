#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// Integer products run on doubles, which hold their sums exactly and have a tuned routine.

/// Input `index`, which holds 8-bit numbers, less the optional zero point that is input
/// `zero_index`, as doubles. A list of zero points runs along `axis`, counted from the back if
/// negative.
Tensor centered_input(const Call& call, size_t index, size_t zero_index, int64_t axis);

/// A scale or a zero point, made to broadcast to `target`. A list runs along `axis`.
Tensor along_axis(const Node& node, const Tensor& parameter, const Tensor& target, int64_t axis);

std::vector<OpDef> integer_product_kernels();

}  // namespace onnx_rewrite::ops::numeric
