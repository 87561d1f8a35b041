#include "ir/order.h"

#include <algorithm>
#include <unordered_map>

#include "ir/error.h"

namespace onnx_rewrite {

Values values_read_by(const Node& node) {
  Values values = captured_values(node);
  values.insert(values.begin(), node.inputs().begin(), node.inputs().end());
  std::erase(values, nullptr);
  return values;
}

std::vector<Node*> topological_order(const Graph& graph) {
  std::vector<Node*> wished = graph.nodes();
  std::ranges::stable_sort(wished, {}, &Node::origin);

  // A depth-first walk with its own stack, since chains may be longer than the call stack allows.
  struct Frame {
    Node* node;
    Values reads;
    size_t next = 0;
  };
  std::vector<Frame> stack;
  std::unordered_map<const Node*, bool> placed;
  placed.reserve(wished.size());
  std::vector<Node*> order;
  order.reserve(wished.size());

  const auto enter = [&](Node* node) {
    const auto [entry, is_new] = placed.try_emplace(node, false);
    if (is_new) {
      stack.push_back({node, values_read_by(*node)});
    } else if (!entry->second) {
      fail(*node, "it depends on its own result, so the graph has a cycle");
    }
  };
  for (Node* start : wished) {
    enter(start);
    while (!stack.empty()) {
      Frame& frame = stack.back();
      if (frame.next == frame.reads.size()) {
        placed[frame.node] = true;
        order.push_back(frame.node);
        stack.pop_back();
        continue;
      }
      Node* producer = frame.reads[frame.next++]->producer();
      if (producer != nullptr && &producer->graph() == &graph) enter(producer);
    }
  }
  return order;
}

}  // namespace onnx_rewrite
