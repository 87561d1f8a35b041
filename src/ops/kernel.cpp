#include "ops/kernel.h"

#include <unordered_map>

#include "ir/error.h"
#include "ops/numeric_kernels.h"
#include "ops/tensor_kernels.h"

namespace onnx_rewrite::ops {
namespace {

template <typename T>
const T& operand(const Call& call, size_t index, std::string_view kind) {
  if (!call.has(index)) fail(call.node, "input {} is missing", index);
  const T* found = std::get_if<T>(&call.inputs[index]);
  if (found == nullptr) fail(call.node, "input {} must be a {}", index, kind);
  return *found;
}

}  // namespace

bool Call::has(size_t index) const {
  return index < inputs.size() && !std::holds_alternative<Nothing>(inputs[index]);
}

const Tensor& Call::tensor(size_t index) const {
  return operand<Tensor>(*this, index, "tensor");
}

const Sequence& Call::sequence(size_t index) const {
  return operand<Sequence>(*this, index, "sequence");
}

const std::vector<OpDef>& all_kernels() {
  static const std::vector<OpDef> table = [] {
    std::vector<OpDef> all;
    for (const std::vector<OpDef>& family :
         {numeric_kernels(), view_kernels(), generator_kernels(), layout_kernels(),
          slicing_kernels(), gather_kernels(), scatter_kernels(), search_kernels(),
          random_kernels(), resize_kernels(), grid_kernels(), detection_kernels(),
          sequence_kernels(), spectrum_kernels(), cosine_window_kernels(), string_kernels(),
          regex_kernels(), ngram_kernels()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return table;
}

const OpDef* find_kernel(const Node& node) {
  static const auto by_name = [] {
    std::unordered_multimap<std::string_view, const OpDef*> index;
    for (const OpDef& def : all_kernels()) index.emplace(def.op_type, &def);
    return index;
  }();
  for (auto [entry, end] = by_name.equal_range(node.op_type); entry != end; ++entry) {
    if (entry->second->domain == node.domain) return entry->second;
  }
  return nullptr;
}

}  // namespace onnx_rewrite::ops
