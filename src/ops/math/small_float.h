#pragma once

#include <bit>
#include <cstdint>

#include "ir/data_type.h"
#include "ops/convert.h"

// The floating-point types that C++ lacks, as bit patterns.
namespace onnx_rewrite::ops {

/// `type` is a floating-point type of at most 16 bits.
float decode_small_float(DataType type, uint32_t bits);
/// Rounds once, to the nearest value and ties to even.
uint32_t encode_small_float(DataType type, double value, CastOptions options);

/// A choice with no branch, so that loops around it vectorise.
inline uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

// Weights come in the 16-bit types, so those have fast forms too.

inline float float16_to_float(uint16_t bits) {
  const uint32_t shifted = (bits & 0x7FFFU) << 13U;
  const uint32_t normal = shifted + (112U << 23U);
  const float subnormal = std::bit_cast<float>(shifted + (113U << 23U)) - 0x1p-14F;
  const uint32_t finite = choose(shifted < (1U << 23U), std::bit_cast<uint32_t>(subnormal), normal);
  const uint32_t magnitude = choose(shifted >= (31U << 23U), shifted | 0x7F800000U, finite);
  return std::bit_cast<float>(magnitude | ((bits & 0x8000U) << 16U));
}

inline uint16_t float_to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  // The last bit of 0.5 is worth 2^-24, the step between subnormals, so the addition rounds.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126U << 23U);
  const uint32_t normal = (magnitude - (112U << 23U) + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
  const uint32_t special = choose(magnitude > 0x7F800000U, 0x7E00U, 0x7C00U);
  const uint32_t finite = choose(magnitude < (113U << 23U), subnormal, normal);
  return static_cast<uint16_t>(choose(magnitude >= (143U << 23U), special, finite) |
                               ((bits >> 16U) & 0x8000U));
}

inline float bfloat16_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16U);
}

inline uint16_t float_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<uint16_t>(choose(is_nan, bits | 0x400000U, rounded) >> 16U);
}

}  // namespace onnx_rewrite::ops
