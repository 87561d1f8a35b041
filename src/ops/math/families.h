#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// The families that offer nothing but kernels. The others have headers of their own.
std::vector<OpDef> cast_kernels();
std::vector<OpDef> logic_kernels();
std::vector<OpDef> scan_kernels();
std::vector<OpDef> einsum_kernels();
std::vector<OpDef> determinant_kernels();

}  // namespace onnx_rewrite::ops::numeric
