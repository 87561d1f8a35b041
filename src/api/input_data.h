#pragma once

#include <filesystem>
#include <variant>

#include "ir/tensor.h"

namespace onnx_rewrite {

/// A .npy or .pb file, or the tensor itself.
using InputData = std::variant<std::filesystem::path, Tensor>;

}  // namespace onnx_rewrite
