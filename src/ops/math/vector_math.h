#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "ops/math/small_float.h"

namespace onnx_rewrite::ops::numeric {

// Loops over arrays, compiled for several instruction sets and chosen at run time. Their order of
// operations is fixed, so every machine gets the same bits.

/// `condition ? yes : no` with both sides computed, which lets the loop around it vectorise.
template <typename T>
T pick(bool condition, T yes, T no) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(
        choose(condition, std::bit_cast<uint32_t>(yes), std::bit_cast<uint32_t>(no)));
  } else {
    return condition ? yes : no;
  }
}

/// Keeps a NaN. If the bounds cross, `high` wins.
template <typename T>
T clamped(T x, T low, T high) {
  const T raised = pick(x < low, low, x);
  return pick(raised > high, high, raised);
}

void vector_clamp(const float* x, float low, float high, float* y, int64_t count);

// Within a few units in the last place. `x` and `y` must not overlap.
void vector_exp(const float* x, float* y, int64_t count);
void vector_tanh(const float* x, float* y, int64_t count);
void vector_sigmoid(const float* x, float* y, int64_t count);
void vector_erf(const float* x, float* y, int64_t count);
void vector_sin(const float* x, float* y, int64_t count);
void vector_cos(const float* x, float* y, int64_t count);
void vector_gelu(const float* x, float* y, int64_t count);
void vector_gelu_tanh(const float* x, float* y, int64_t count);

/// y = exp(x - shift)
void vector_shifted_exp(const float* x, float shift, float* y, int64_t count);
void vector_shifted_exp(const double* x, double shift, double* y, int64_t count);

// Sums are kept in double precision.
double vector_sum(const float* x, int64_t count);
double vector_sum(const double* x, int64_t count);
/// The sum of (x - center)^2.
double vector_spread(const float* x, double center, int64_t count);
double vector_spread(const double* x, double center, int64_t count);
/// Passes over NaNs; minus infinity if there is nothing else.
float vector_max(const float* x, int64_t count);
double vector_max(const double* x, int64_t count);
/// A NaN anywhere is the result.
float vector_largest(const float* x, int64_t count);
float vector_smallest(const float* x, int64_t count);

/// y[i] = bias + the sum over t of weights[t] * x[offsets[t] + i]. It reads and writes as if
/// `count` were rounded up to a multiple of kFilterBlock.
constexpr int64_t kFilterBlock = 32;
void vector_filter(const float* x, const int64_t* offsets, const float* weights, int64_t taps,
                   float bias, float* y, int64_t count);

}  // namespace onnx_rewrite::ops::numeric
