#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/digest.h"
#include "ir/tensor.h"

namespace onnx_rewrite::io {

/// The bytes of a file that is yet to be written, with large tensors held by reference.
class Rope {
 public:
  Rope() = default;
  explicit Rope(std::string bytes) : size_(bytes.size()), tail_(std::move(bytes)) {}

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  /// Appends the tensor's raw bytes.
  void append(const Tensor& tensor);
  void append(const Rope& other);

  /// Hands over all bytes in order, with no more than one tensor in memory at a time.
  /// `digests` gets the hashes of the deferred tensors.
  void stream(const std::function<void(std::string_view)>& write, Digests* digests = nullptr) const;
  /// Hands over the bytes and the large tensors in order, without loading any.
  void visit(const std::function<void(std::string_view)>& see_bytes,
             const std::function<void(const Tensor&)>& see_tensor) const;
  std::string flatten() const;

 private:
  struct Piece {
    std::string before;
    Tensor tensor;
  };

  uint64_t size_ = 0;
  std::vector<Piece> pieces_;
  std::string tail_;
};

}  // namespace onnx_rewrite::io
