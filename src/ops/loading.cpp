#include "ops/loading.h"

#include "ir/tensor_parts.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops {
namespace {

// A recipe's steps over this much stay in the cache.
constexpr size_t kBytesOfTask = size_t{128} << 10U;
// A larger tensor is left to be mapped, since the kernel may want little of it.
constexpr size_t kLargestCopy = size_t{16} << 20U;

bool divides_well(const Tensor& tensor) {
  return tensor.source() && tensor.source()->reads_parts() && bits_of(tensor.type()) % 8 == 0 &&
         tensor.byte_size() > kBytesOfTask;
}

}  // namespace

Tensor load_rows_in_parallel(const Tensor& tensor, int64_t first, int64_t count) {
  if (!divides_well(tensor)) return load_rows(tensor, first, count);
  Ints sizes = tensor.sizes();
  const size_t row_bytes = tensor.byte_size() / sizes.front();
  sizes.front() = count;
  Tensor rows = Tensor::uninitialized(tensor.type(), std::move(sizes));
  const std::span<std::byte> bytes = rows.mutable_bytes();
  const auto grain = static_cast<int64_t>(kBytesOfTask / row_bytes);
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    tensor.source()->read((first + begin) * row_bytes,
                          bytes.subspan(begin * row_bytes, (end - begin) * row_bytes));
  });
  return rows;
}

Tensor load_in_parallel(const Tensor& tensor) {
  if (!divides_well(tensor) || tensor.byte_size() > kLargestCopy) return tensor.load();
  return load_rows_in_parallel(tensor, 0, tensor.sizes().front());
}

}  // namespace onnx_rewrite::ops
