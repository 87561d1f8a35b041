#include "support/version.h"

namespace onnx_rewrite {

std::string_view version() {
  return ONNX_REWRITE_VERSION;
}

}  // namespace onnx_rewrite
