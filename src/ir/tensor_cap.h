#pragma once

#include <cstddef>

namespace onnx_rewrite {

/// While it lives, this thread's request for a larger tensor throws Unsupported.
class TensorCap {
 public:
  explicit TensorCap(size_t bytes);
  TensorCap(const TensorCap&) = delete;
  TensorCap& operator=(const TensorCap&) = delete;
  ~TensorCap();

 private:
  size_t outer_;
};

}  // namespace onnx_rewrite
