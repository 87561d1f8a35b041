#include "ops/numeric_kernels.h"

#include "ops/math/arithmetic.h"
#include "ops/math/families.h"
#include "ops/math/matmul.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/microsoft/families.h"
#include "ops/nn/conv.h"
#include "ops/nn/families.h"
#include "ops/nn/normalization.h"
#include "ops/nn/softmax.h"
#include "ops/quant/integer_products.h"
#include "ops/quant/quantize.h"

namespace onnx_rewrite::ops {

std::vector<OpDef> numeric_kernels() {
  std::vector<OpDef> kernels;
  for (const auto family : {
           numeric::arithmetic_kernels,
           numeric::attention_kernels,
           numeric::block_quantized_kernels,
           numeric::cast_kernels,
           numeric::conv_kernels,
           numeric::conv_transpose_kernels,
           numeric::deform_conv_kernels,
           numeric::determinant_kernels,
           numeric::dot_product_attention_kernels,
           numeric::einsum_kernels,
           numeric::fused_kernels,
           numeric::integer_product_kernels,
           numeric::linear_attention_kernels,
           numeric::logic_kernels,
           numeric::loss_kernels,
           numeric::matmul_kernels,
           numeric::mean_variance_kernels,
           numeric::normalization_kernels,
           numeric::pool_kernels,
           numeric::quantize_kernels,
           numeric::recurrent_kernels,
           numeric::reduce_kernels,
           numeric::roi_pool_kernels,
           numeric::rotary_kernels,
           numeric::scan_kernels,
           numeric::softmax_kernels,
           numeric::unary_kernels,
           numeric::unpool_kernels,
       }) {
    const std::vector<OpDef> members = family();
    kernels.insert(kernels.end(), members.begin(), members.end());
  }
  return kernels;
}

}  // namespace onnx_rewrite::ops
