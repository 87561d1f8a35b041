#include "io/rope.h"

#include <cstring>
#include <optional>
#include <utility>

#include "ir/tensor_parts.h"

namespace onnx_rewrite::io {
namespace {

// Small enough to stay in the processor's cache between the read and the write. The kernel is
// fastest with writes that begin and end at multiples of such a size.
constexpr size_t kChunkBytes = size_t{512} << 10;

std::string_view as_characters(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Regroups what it is given into whole chunks.
class Chunker {
 public:
  Chunker(uint64_t total, const std::function<void(std::string_view)>& write)
      : buffer_(std::min<uint64_t>(total, kChunkBytes)), write_(write) {}

  /// `fill(offset, part)` supplies a part of the `size` bytes.
  template <typename Fill>
  void add(size_t size, const Fill& fill) {
    for (size_t done = 0; done < size;) {
      const size_t count = std::min(buffer_.size() - used_, size - done);
      fill(done, std::span(buffer_).subspan(used_, count));
      done += count;
      used_ += count;
      if (used_ == buffer_.size()) flush();
    }
  }

  void add(std::string_view bytes) {
    add(bytes.size(), [&](size_t offset, std::span<std::byte> part) {
      std::memcpy(part.data(), bytes.data() + offset, part.size());
    });
  }

  void flush() { write_(as_characters(std::span(buffer_).first(std::exchange(used_, 0)))); }

 private:
  std::vector<std::byte> buffer_;
  size_t used_ = 0;
  const std::function<void(std::string_view)>& write_;
};

}  // namespace

void Rope::append(std::string_view bytes) {
  tail_ += bytes;
  size_ += bytes.size();
}

void Rope::append(const Tensor& tensor) {
  if (tensor.byte_size() <= Tensor::kResidentBytes) {
    append(as_characters(tensor.bytes()));
    return;
  }
  pieces_.push_back({std::exchange(tail_, {}), tensor});
  size_ += tensor.byte_size();
}

void Rope::append(const Rope& other) {
  for (const Piece& piece : other.pieces_) {
    append(piece.before);
    append(piece.tensor);
  }
  append(other.tail_);
}

void Rope::visit(const std::function<void(std::string_view)>& see_bytes,
                 const std::function<void(const Tensor&)>& see_tensor) const {
  for (const Piece& piece : pieces_) {
    see_bytes(piece.before);
    see_tensor(piece.tensor);
  }
  see_bytes(tail_);
}

void Rope::stream(const std::function<void(std::string_view)>& write, Digests* digests) const {
  Chunker chunker(size_, write);
  const auto add_tensor = [&](const Tensor& tensor) {
    const Tensor ready = ready_for_parts(tensor);
    std::optional<Digest> digest;
    if (digests != nullptr && tensor.source()) digest.emplace();
    chunker.add(ready.byte_size(), [&](size_t offset, std::span<std::byte> part) {
      if (ready.source()) {
        ready.source()->read(offset, part);
      } else {
        std::memcpy(part.data(), ready.bytes().data() + offset, part.size());
      }
      if (digest) digest->add(part);
    });
    if (digest) digests->emplace(tensor.source().get(), digest->value());
  };
  visit([&](std::string_view bytes) { chunker.add(bytes); }, add_tensor);
  chunker.flush();
}

std::string Rope::flatten() const {
  std::string bytes;
  stream([&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace onnx_rewrite::io
