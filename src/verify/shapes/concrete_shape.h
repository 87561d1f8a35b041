#pragma once

#include "verify/shapes/prediction.h"

namespace onnx_rewrite::verify {

/// What a node makes of these operands: by its kernel if everything is tiny, else by prediction.
/// A result is absent if it depends on data. Throws Error if the operands are certainly invalid.
std::vector<std::optional<ConcreteShape>> result_shapes(const Node& node,
                                                        std::span<const ConcreteShape> inputs);

}  // namespace onnx_rewrite::verify
