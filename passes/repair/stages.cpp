#include "passes/repair/stages.h"

#include <algorithm>

#include "passes/repair/repair_split_sizes.h"

namespace onnx_rewrite::passes {

Proposed repair_splits(Job& job) {
  const auto is_split = [](const Node* node) { return node->is("Split"); };
  if (std::ranges::none_of(all_nodes(job.model), is_split)) return {};
  job.infer_facts();
  for (Diagnostic& repaired : repair_split_sizes(job.model)) {
    job.result.repairs.push_back({"repair_split_sizes", repaired.message});
    job.faults.push_back(std::move(repaired));
  }
  return {};
}

}  // namespace onnx_rewrite::passes
