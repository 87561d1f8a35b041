#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace onnx_rewrite::ops {

/// Cast's attributes, which matter only for the 8-bit floats.
struct CastOptions {
  enum class Rounding : uint8_t { Up, Down, Nearest };

  bool saturate = true;
  /// For float8e8m0.
  Rounding rounding = Rounding::Up;
};

// All of these load a deferred tensor.

/// As Cast converts by default. A tensor that has the type already is returned as it is.
Tensor convert(const Tensor& tensor, DataType to);
Tensor convert(const Tensor& tensor, DataType to, CastOptions options);

Ints to_ints(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace onnx_rewrite::ops
