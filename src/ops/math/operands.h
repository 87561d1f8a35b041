#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/kernel.h"
#include "ops/tensor/arguments.h"

namespace onnx_rewrite::ops::numeric {

constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// Loops exist for float, double, int64_t and uint64_t. Every other type widens to one of them,
/// and its result is rounded, or wraps, once.
DataType compute_type(DataType type);
Tensor widen(const Tensor& tensor);

/// Calls `function` with a zero of the C++ type that a floating-point `type` computes in.
template <typename Function>
decltype(auto) with_float_type(DataType type, const Function& function) {
  return type == DataType::Double ? function(double{}) : function(float{});
}

template <typename Function>
decltype(auto) with_integer_type(DataType type, const Function& function) {
  return type == DataType::Uint64 ? function(uint64_t{}) : function(int64_t{});
}

template <typename Function>
decltype(auto) with_compute_type(DataType type, const Function& function) {
  return is_float(type) ? with_float_type(type, function) : with_integer_type(type, function);
}

// These return an input, and fail unless it is as their names say.
const Tensor& float_input(const Call& call, size_t index);
const Tensor& integer_input(const Call& call, size_t index);
const Tensor& number_input(const Call& call, size_t index);
const Tensor& typed_input(const Call& call, size_t index, DataType type);
/// An input that has exactly one element, as a scalar.
Tensor scalar_input(const Call& call, size_t index);

void expect_sizes(const Node& node, std::string_view name, const Tensor& tensor, const Ints& sizes);

bool flag(const Node& node, std::string_view attribute, bool fallback = false);

/// A tensor seen as [outer, size, inner].
struct Lanes {
  int64_t outer;
  int64_t size;
  int64_t inner;

  int64_t count() const { return outer * inner; }
  /// Where a lane's first element lies. The others follow at steps of `inner`.
  int64_t start(int64_t lane) const { return (lane / inner * size * inner) + (lane % inner); }
};

/// The axes [first, last) make up `size`.
Lanes lanes_of(std::span<const int64_t> sizes, size_t first, size_t last);

constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) + (dividend % divisor > 0 ? 1 : 0);
}

template <typename T>
const T* elements(const Tensor& tensor) {
  return tensor.data<T>().data();
}

template <typename T>
T* mutable_elements(Tensor& tensor) {
  return tensor.mutable_data<T>().data();
}

/// A scalar of any numeric type.
Tensor scalar_of(DataType type, double value);
/// The results of a kernel that has one, rounded to the type of its output.
Data result_as(const Tensor& tensor, DataType type);

}  // namespace onnx_rewrite::ops::numeric
