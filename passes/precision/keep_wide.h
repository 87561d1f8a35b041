#pragma once

#include <string_view>

#include "passes/precision/retype.h"

namespace onnx_rewrite::passes {

constexpr double kLargestFloat16 = 65504;
constexpr double kSmallestNormalFloat16 = 0x1p-14;

/// Adds to `how.kept` the nodes that the graph itself shows to need float32. It reads `how.masks`,
/// and the model's facts.
void keep_wide_by_structure(const Model& model, Retyping& how);

/// Keeps the nodes that give and read the value, so that it is never stored in the new type.
void keep_around(const Value& value, std::string_view reason, Kept& kept);

}  // namespace onnx_rewrite::passes
