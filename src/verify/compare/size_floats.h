#pragma once

#include <vector>

#include "ir/model.h"

namespace onnx_rewrite::verify {

/// By id, the values that are computed from sizes and integers alone, and that reach a Floor, a
/// comparison or the like. No tolerance applies to them: their last bit may decide a size.
std::vector<bool> find_size_floats(const Model& model);

}  // namespace onnx_rewrite::verify
