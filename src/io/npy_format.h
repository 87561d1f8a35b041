#pragma once

#include <string_view>

#include "io/rope.h"
#include "ir/tensor.h"

namespace onnx_rewrite::io {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

Tensor parse_npy(std::string_view contents);
Rope encode_npy(const Tensor& tensor);

}  // namespace onnx_rewrite::io
