#pragma once

#include <cstdint>

#include "ir/datum.h"
#include "ops/convert.h"

// Loops exist for float, double, int64_t and uint64_t. Every other type widens to one of them, and
// its result is rounded, or wraps, once.
namespace onnx_rewrite::ops {

inline DataType compute_type(DataType type) {
  if (type == DataType::Double || type == DataType::Uint64) return type;
  return is_float(type) ? DataType::Float : DataType::Int64;
}

inline Tensor widen(const Tensor& tensor) {
  return convert(tensor, compute_type(tensor.type()));
}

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

template <typename T>
const T* elements(const Tensor& tensor) {
  return tensor.data<T>().data();
}

template <typename T>
T* mutable_elements(Tensor& tensor) {
  return tensor.mutable_data<T>().data();
}

/// A scalar of any numeric type.
inline Tensor scalar_of(DataType type, double value) {
  return convert(Tensor::scalar(value), type);
}

/// The results of a kernel that has one, rounded to the type of its output.
inline Data result_as(const Tensor& tensor, DataType type) {
  return {convert(tensor, type)};
}

}  // namespace onnx_rewrite::ops
