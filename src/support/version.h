#pragma once

#include <string_view>

namespace onnx_rewrite {

std::string_view version();

}  // namespace onnx_rewrite
