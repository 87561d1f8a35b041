#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

/// A function of one real number.
struct RealFunction {
  std::function<double(double)> exact;
  /// A faster way over floats, for the functions that real models spend time in.
  std::function<void(const float*, float*, int64_t)> fast = {};

  /// `x` and `y` must not overlap.
  void operator()(const float* x, float* y, int64_t count) const;
  void operator()(const double* x, double* y, int64_t count) const;
};

/// The function of each element, in the type of `x`.
Tensor map_reals(const Tensor& x, const RealFunction& function);

/// An operator that applies a RealFunction, with the attributes that the function depends on.
struct RealOperator {
  struct Parameter {
    std::string_view name;
    float fallback = 0;
  };

  std::string_view op_type;
  RealFunction (*make)(float first, float second);
  Parameter first = {};
  Parameter second = {};
};

/// Null if there is none. Letter case doesn't matter, as recurrent operators need.
const RealOperator* find_real_operator(std::string_view op_type);
RealFunction gelu_function(bool through_tanh);
/// x * sigmoid(alpha * x)
RealFunction swish_function(float alpha);

}  // namespace onnx_rewrite::ops::numeric
