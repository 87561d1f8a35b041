#pragma once

#include <vector>

#include "ir/tensor.h"

namespace onnx_rewrite::ops {

// All of these load a deferred tensor.

/// As Cast converts by default. A tensor that has the type already is returned as it is.
Tensor convert(const Tensor& tensor, DataType to);

Ints to_ints(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace onnx_rewrite::ops
