#include "rewrite/rewriter.h"

#include <algorithm>
#include <utility>

namespace onnx_rewrite::rewrite {
namespace {

constexpr int64_t kMaxWaivedGrowth = int64_t{1} << 30;

// Tags, lengths and typical contents.
constexpr int64_t kFieldBytes = 2;
constexpr int64_t kAttributeBytes = 12;
constexpr int64_t kValueInfoBytes = 36;
constexpr int64_t kTensorBytes = 8;

int64_t value_info_bytes(const Value& value) {
  return std::ssize(value.name) + kValueInfoBytes;
}

}  // namespace

int64_t stored_bytes(const Node& node) {
  int64_t bytes =
      std::ssize(node.name) + std::ssize(node.op_type) + std::ssize(node.extras) + 3 * kFieldBytes;
  for (const Attribute& attribute : node.attributes) {
    bytes += std::ssize(attribute.name) + kAttributeBytes;
  }
  for (const Value* value : node.inputs()) {
    if (value != nullptr) bytes += std::ssize(value->name) + kFieldBytes;
  }
  for (const Value* value : node.outputs()) {
    if (value != nullptr) bytes += std::ssize(value->name) + kFieldBytes + value_info_bytes(*value);
  }
  return bytes;
}

int64_t stored_bytes(const Tensor& tensor) {
  int64_t bytes = static_cast<int64_t>(tensor.byte_size()) + kTensorBytes;
  if (tensor.type() != DataType::String) return bytes;
  for (const std::string& text : tensor.strings()) bytes += std::ssize(text) + kFieldBytes;
  return bytes;
}

Rewriter::Rewriter(Model& model, Options options) : model_(model), options_(std::move(options)) {
  // The output has value_info for every result, which the savings must pay for first.
  for (const Node* node : all_nodes(model)) {
    for (const Value* value : node->outputs()) {
      if (value != nullptr && value->declared.kind == TypeKind::Unknown) {
        saved_bytes_ -= value_info_bytes(*value);
      }
    }
  }
}

bool Rewriter::may_edit(Id origin) const {
  return journal_.size() < options_.max_edits &&
         (options_.bans.empty() || !options_.bans.contains({std::string(current_), origin}));
}

int64_t Rewriter::allowed_growth() const {
  if (waives_budget) return kMaxWaivedGrowth;
  return std::max(saved_bytes_, options_.max_fold_growth);
}

std::vector<Node*> Rewriter::take_added_nodes() {
  return std::exchange(added_nodes_, {});
}

}  // namespace onnx_rewrite::rewrite
