#pragma once

#include <algorithm>

#include "ir/dim.h"

namespace onnx_rewrite {

inline bool provably_positive(const Dim& dim) {
  return provably_le(1, dim);
}

/// Whether a tensor of these sizes is proven to have elements.
inline bool all_positive(const Dims& dims) {
  return std::ranges::all_of(dims, provably_positive);
}

}  // namespace onnx_rewrite
