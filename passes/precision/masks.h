#pragma once

#include <set>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// The constants whose hugely negative elements only switch scores off before a softmax, and the
/// values that carry them there. Any such number does that as well as another.
std::set<Id> find_masks(const Model& model);

/// The float32 tensor, with those elements replaced by one that float16 has.
Tensor with_narrow_mask(const Tensor& tensor);

}  // namespace onnx_rewrite::passes
