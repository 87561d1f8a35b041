#pragma once

#include <optional>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// A body of MatMul, Mul, ReduceSum and layout operators for this Einsum. Nothing if a rank is
/// unknown, the equation is malformed, or it takes a diagonal of a dynamic size.
std::optional<Function> expand_einsum(const Node& node);

}  // namespace onnx_rewrite::passes
