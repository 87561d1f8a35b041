#include "ops/numeric_kernels.h"

namespace onnx_rewrite::ops {

std::vector<OpDef> numeric_kernels() {
  return {};
}

}  // namespace onnx_rewrite::ops
