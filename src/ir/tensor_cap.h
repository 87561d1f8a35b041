#pragma once

#include <cstddef>

#include "ir/error.h"

namespace onnx_rewrite {

/// The work is valid and implemented, but takes more memory than it may.
class LimitExceeded : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

/// While it lives, this thread's request for a larger tensor throws LimitExceeded.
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
