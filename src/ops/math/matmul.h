#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

/// Which operands have their last two axes swapped.
struct Transposes {
  bool a = false;
  bool b = false;
};

/// NumPy's matmul, for operands of one compute type. `b` may be deferred, and not yet widened.
Tensor matmul(const Node& node, const Tensor& a, const Tensor& b, Transposes transposes = {});

/// For floats that hold whole numbers from -255 to 255. The exact result is int32, and wraps.
Tensor matmul_levels(const Node& node, const Tensor& a, const Tensor& b);

}  // namespace onnx_rewrite::ops::numeric
