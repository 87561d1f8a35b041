#include "io/digest.h"

#include <xxhash.h>

#include <new>
#include <vector>

#include "ir/tensor_parts.h"

namespace onnx_rewrite::io {

Digest::Digest() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Digest::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

uint64_t Digest::value() const {
  return XXH3_64bits_digest(state_.get());
}

uint64_t digest_of(const Tensor& tensor) {
  // Small enough to stay in the processor's cache between the read and the hash.
  constexpr size_t kPartBytes = size_t{128} << 10;
  const Tensor ready = ready_for_parts(tensor);
  Digest digest;
  if (!ready.source()) {
    digest.add(ready.bytes());
    return digest.value();
  }
  const size_t size = ready.byte_size();
  std::vector<std::byte> buffer(std::min(size, kPartBytes));
  for (size_t offset = 0; offset < size; offset += kPartBytes) {
    const auto part = std::span(buffer).first(std::min(kPartBytes, size - offset));
    ready.source()->read(offset, part);
    digest.add(part);
  }
  return digest.value();
}

}  // namespace onnx_rewrite::io
