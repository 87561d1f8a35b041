#pragma once

#include "diff/difference.h"
#include "ir/model.h"

namespace onnx_rewrite::diff {

/// Pairs the main graphs' inputs and outputs by name, and what is left of them in order.
Interfaces pair_interfaces(const Model& a, const Model& b);

/// Fills in `interface`, `opsets` and `metadata`.
void compare_headers(const Model& a, const Model& b, Difference& difference);

}  // namespace onnx_rewrite::diff
