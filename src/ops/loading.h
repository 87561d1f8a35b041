#pragma once

#include <cstdint>

#include "ir/tensor.h"

// With few tokens or pixels, fetching a node's weights takes longer than using them.
namespace onnx_rewrite::ops {

/// As `load_rows`, on all threads.
Tensor load_rows_in_parallel(const Tensor& tensor, int64_t first, int64_t count);
/// As `Tensor::load`, on all threads where that pays.
Tensor load_in_parallel(const Tensor& tensor);

}  // namespace onnx_rewrite::ops
