#include "eval/plan.h"

#include <ranges>

#include "ir/order.h"

namespace onnx_rewrite::eval {

Plan::Plan(const Graph& graph) {
  // For each slot, the last step that touches it. `steps` must not reallocate.
  std::vector<Step*> last_steps = {nullptr};
  const auto slot_of = [&](const Value* value, Step* step) {
    if (value == nullptr) return kEmptySlot;
    const auto [entry, is_new] = slots.try_emplace(value, slot_count());
    if (is_new) {
      last_steps.push_back(nullptr);
      const bool is_computed =
          value->kind() == Value::Kind::Input || value->kind() == Value::Kind::Result;
      if (!is_computed || &value->graph() != &graph) imports.emplace_back(value, entry->second);
    }
    last_steps[entry->second] = step;
    return entry->second;
  };

  for (const Value* input : graph.inputs()) inputs.push_back(slot_of(input, nullptr));
  const std::vector<Node*> order = topological_order(graph);
  steps.reserve(order.size());
  for (const Node* node : order) {
    Step& step = steps.emplace_back(Step{node});
    for (const Value* input : node->inputs()) step.inputs.push_back({slot_of(input, &step)});
    for (const Value* captured : captured_values(*node)) slot_of(captured, &step);
    for (const Value* output : node->outputs()) step.outputs.push_back(slot_of(output, &step));
  }
  for (const Value* output : graph.outputs()) outputs.push_back({slot_of(output, nullptr)});
  for (size_t slot = 0; slot < last_steps.size(); ++slot) {
    if (last_steps[slot] != nullptr) last_steps[slot]->expiring.push_back(slot);
  }
  mark_last_reads();
}

void Plan::mark_last_reads() {
  std::vector<bool> read_later(slot_count());
  const auto mark = [&](std::vector<Read>& reads) {
    for (Read& read : std::views::reverse(reads)) {
      read.is_last = !read_later[read.slot];
      read_later[read.slot] = true;
    }
  };
  mark(outputs);
  for (Step& step : std::views::reverse(steps)) {
    // Bodies read their captured values after the node has taken its inputs.
    for (const Value* captured : captured_values(*step.node)) read_later[slots.at(captured)] = true;
    mark(step.inputs);
  }
}

}  // namespace onnx_rewrite::eval
