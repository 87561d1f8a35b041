#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops::numeric {

// The families that offer nothing but kernels. The others have headers of their own.
std::vector<OpDef> conv_transpose_kernels();
std::vector<OpDef> deform_conv_kernels();
std::vector<OpDef> dot_product_attention_kernels();
std::vector<OpDef> linear_attention_kernels();
std::vector<OpDef> loss_kernels();
std::vector<OpDef> mean_variance_kernels();
std::vector<OpDef> pool_kernels();
std::vector<OpDef> recurrent_kernels();
std::vector<OpDef> roi_pool_kernels();
std::vector<OpDef> rotary_kernels();
std::vector<OpDef> unpool_kernels();

}  // namespace onnx_rewrite::ops::numeric
