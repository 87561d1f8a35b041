#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>

#include "ir/tensor.h"

namespace onnx_rewrite::passes {

/// first, first + 1, ... end - 1
inline Ints integers_between(int64_t first, int64_t end) {
  Ints integers(static_cast<size_t>(end - first));
  std::iota(integers.begin(), integers.end(), first);
  return integers;
}

}  // namespace onnx_rewrite::passes
