#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace onnx_rewrite::schema {

/// How a standard node is invalid although its schema lets it pass, where that would crash libonnx
/// or overflow arithmetic on its attributes. fuzz/extremes.py finds such cases.
std::optional<std::string> find_pitfall(const Node& node);

}  // namespace onnx_rewrite::schema
