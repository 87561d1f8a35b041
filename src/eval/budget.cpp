#include "eval/budget.h"

#include "ir/error.h"

namespace onnx_rewrite::eval {
namespace {

constexpr int kMaxDepth = 400;
constexpr size_t kBytesPerTrip = size_t{1} << 18;
constexpr size_t kItemsPerTrip = 32;

thread_local Budget* innermost = nullptr;

size_t tensor_footprint(const Tensor& tensor) {
  constexpr size_t kBookkeeping = 256;
  size_t bytes = kBookkeeping + tensor.byte_size();
  if (tensor.type() == DataType::String) {
    for (const std::string& text : tensor.strings()) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

}  // namespace

Budget::Budget(const Limits& limits)
    : outer_(innermost),
      outermost_(outer_ != nullptr ? outer_->outermost_ : this),
      depth_(outer_ != nullptr ? outer_->depth_ + 1 : 0),
      limits_(outer_ != nullptr ? outer_->limits_ : limits),
      cap_(limits.max_tensor_bytes) {
  if (depth_ > kMaxDepth) throw Unsupported("bodies and function calls are nested too deeply");
  innermost = this;
}

Budget::~Budget() {
  innermost = outer_;
}

void Budget::spend(const Node& node, std::span<const Datum> carried) {
  size_t cost = 1;
  for (const Datum& datum : carried) {
    const auto* sequence = std::get_if<Sequence>(&datum);
    cost += sequence != nullptr ? sequence->items.size() / kItemsPerTrip
                                : footprint(datum) / kBytesPerTrip;
  }
  outermost_->spent_ += static_cast<int64_t>(cost);
  if (outermost_->spent_ > limits_.max_loop_trips) {
    unsupported(node, "it did not end within the limit of {} trips and calls",
                limits_.max_loop_trips);
  }
}

void Budget::check_held(const Node& node, size_t bytes) const {
  if (bytes > limits_.max_loop_bytes) {
    unsupported(node, "its results grew past the limit of {} MiB", limits_.max_loop_bytes >> 20U);
  }
}

size_t footprint(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return tensor_footprint(*tensor);
  size_t bytes = 0;
  if (const auto* sequence = std::get_if<Sequence>(&datum)) {
    for (const Tensor& item : sequence->items) bytes += tensor_footprint(item);
  }
  return bytes;
}

}  // namespace onnx_rewrite::eval
