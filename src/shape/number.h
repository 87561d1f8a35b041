#pragma once

#include <optional>
#include <span>

#include "ir/fact.h"

namespace onnx_rewrite::shape {

/// One element of a tensor with symbolic contents. See Fact for the fields.
struct Number {
  Dim numerator;
  int64_t denominator = 1;
  bool rounded = false;
};

/// Whether `apply` knows this operator.
bool is_arithmetic(const Node& node);

/// One element of an elementwise node's result, if it provably is what the machine computes.
std::optional<Number> apply(const Node& node, DataType result_type,
                            std::span<const Number> operands);

}  // namespace onnx_rewrite::shape
