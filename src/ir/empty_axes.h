#pragma once

#include "ir/graph.h"

namespace onnx_rewrite {

/// Whether callers may pass this dynamic axis of an input empty: only if it is concatenated onto,
/// as a key-value cache's is. Rewrites allow for that, and verification tries it.
bool may_be_empty(const Value& input, size_t axis, size_t rank);

}  // namespace onnx_rewrite
