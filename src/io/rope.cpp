#include "io/rope.h"

#include <utility>

namespace onnx_rewrite::io {
namespace {

// Small enough to stay in the processor's cache between the read and the write.
constexpr size_t kChunkBytes = size_t{256} << 10;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

void Rope::append(std::string_view bytes) {
  tail_ += bytes;
  size_ += bytes.size();
}

void Rope::append(const Tensor& tensor) {
  if (tensor.byte_size() <= Tensor::kResidentBytes) {
    append(as_text(tensor.bytes()));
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

void Rope::stream(const std::function<void(std::string_view)>& write) const {
  std::vector<std::byte> buffer;
  for (const auto& [before, tensor] : pieces_) {
    write(before);
    if (!tensor.source() || !tensor.source()->reads_parts()) {
      write(as_text(tensor.load().bytes()));
      continue;
    }
    buffer.resize(kChunkBytes);
    for (size_t done = 0; done < tensor.byte_size(); done += kChunkBytes) {
      const std::span chunk(buffer.data(), std::min(kChunkBytes, tensor.byte_size() - done));
      tensor.source()->read(done, chunk);
      write(as_text(chunk));
    }
  }
  write(tail_);
}

std::string Rope::flatten() const {
  std::string bytes;
  stream([&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace onnx_rewrite::io
