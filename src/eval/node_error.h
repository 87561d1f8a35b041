#pragma once

#include "ir/graph.h"

namespace onnx_rewrite::eval {

/// Inside a catch block: throws an Error of the same kind that names the node, unless the one in
/// flight does so already.
[[noreturn]] void rethrow_naming(const Node& node);

}  // namespace onnx_rewrite::eval
