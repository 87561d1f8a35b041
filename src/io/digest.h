#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>

#include "ir/tensor.h"

struct XXH3_state_s;

namespace onnx_rewrite::io {

/// A hash of bytes that come in parts. It does not depend on where they are cut.
class Digest {
 public:
  Digest();

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

/// The digests of deferred tensors, taken while they were written, so that none is computed twice.
using Digests = std::unordered_map<const TensorSource*, uint64_t>;

/// Reads a deferred tensor a part at a time, if it can be.
uint64_t digest_of(const Tensor& tensor);

}  // namespace onnx_rewrite::io
