#include "ir/tensor_parts.h"

#include <algorithm>

namespace onnx_rewrite {
namespace {

constexpr int64_t kPartElements = int64_t{1} << 16;

Tensor as_list(const Tensor& tensor) {
  return ready_for_parts(tensor).view_as({tensor.count()});
}

Tensor part_from(const Tensor& list, int64_t first) {
  return load_rows(list, first, std::min(kPartElements, list.count() - first));
}

}  // namespace

bool has_cheap_parts(const Tensor& tensor) {
  return !tensor.source() || tensor.source()->reads_parts();
}

Tensor ready_for_parts(const Tensor& tensor) {
  return has_cheap_parts(tensor) ? tensor : tensor.load();
}

Tensor load_rows(const Tensor& tensor, int64_t first, int64_t count) {
  Ints sizes = tensor.sizes();
  sizes.front() = count;
  const int64_t row = element_count(std::span(sizes).subspan(1));
  const size_t offset = byte_count(tensor.type(), first * row);
  if (!tensor.source()) {
    const auto whole = std::make_shared<Tensor>(tensor);
    return Tensor::resident(tensor.type(), std::move(sizes),
                            {whole, whole->mutable_bytes().data() + offset});
  }
  Tensor rows = Tensor::uninitialized(tensor.type(), std::move(sizes));
  tensor.source()->read(offset, rows.mutable_bytes());
  return rows;
}

void for_each_part(const Tensor& tensor, const std::function<void(const Tensor&)>& visit) {
  const Tensor list = as_list(tensor);
  for (int64_t first = 0; first < list.count(); first += kPartElements) {
    visit(part_from(list, first));
  }
}

bool all_parts(const Tensor& a, const Tensor& b,
               const std::function<bool(const Tensor&, const Tensor&)>& test) {
  const Tensor left = as_list(a);
  const Tensor right = as_list(b);
  for (int64_t first = 0; first < left.count(); first += kPartElements) {
    if (!test(part_from(left, first), part_from(right, first))) return false;
  }
  return true;
}

}  // namespace onnx_rewrite
