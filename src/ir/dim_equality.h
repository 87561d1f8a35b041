#pragma once

#include "ir/dim.h"

namespace onnx_rewrite {

/// Slower than `==`, and also sees that `floor(n/2) + floor((n+1)/2)` is `n`.
bool provably_equal(const Dim& a, const Dim& b);

}  // namespace onnx_rewrite
