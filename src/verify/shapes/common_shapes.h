#pragma once

#include "verify/shapes/prediction.h"

namespace onnx_rewrite::verify {

/// The one result of the operators that most of a network consists of; nothing for the others.
/// This is many times faster than predict(), and stricter: it throws Error if the operands don't
/// fit, where libonnx takes a window or an inner size on trust.
std::optional<ConcreteShape> common_shape(const Node& node, std::span<const ConcreteShape> inputs);

}  // namespace onnx_rewrite::verify
