#pragma once

#include <vector>

#include "ir/fact.h"

namespace onnx_rewrite::shape {

/// The type to declare for a value with this fact.
Type type_of_fact(const Fact& fact);
/// The same for each input of the node.
std::vector<Type> input_types(const Node& node);

}  // namespace onnx_rewrite::shape
