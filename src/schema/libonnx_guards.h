#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace onnx_rewrite::schema {

/// How a standard node is invalid although its schema lets it pass, where that would crash libonnx
/// or overflow arithmetic on its attributes. fuzz/extremes.py finds such cases.
std::optional<std::string> why_unsafe_for_libonnx(const Node& node);

// The parts of that check, for a node that is not in the IR.
std::optional<std::string> find_unsafe_attribute(std::string_view name,
                                                 std::span<const int64_t> values, size_t outputs);
bool may_have_unsafe_operand(std::string_view op_type);
std::optional<std::string> find_unsafe_operand(std::string_view op_type, const Tensor& second);

}  // namespace onnx_rewrite::schema
