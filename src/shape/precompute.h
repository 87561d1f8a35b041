#pragma once

#include <string_view>

#include "ir/model.h"

namespace onnx_rewrite::shape {

/// Why the node must be left for the runtime even if its inputs are known; empty if it needn't.
std::string_view why_not_precomputed(const Node& node, const Model& model);

}  // namespace onnx_rewrite::shape
