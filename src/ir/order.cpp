#include "ir/order.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/error.h"

namespace onnx_rewrite {
namespace {

/// How far a walk has got with each node of one graph.
class Marks {
 public:
  enum class Mark : uint8_t { New, Entered, Placed };

  explicit Marks(const std::vector<Node*>& nodes) {
    if (nodes.empty()) return;
    const auto [lowest, highest] = std::ranges::minmax(nodes | std::views::transform(&Node::id));
    lowest_ = lowest;
    // A table by id is much faster, but an edited subgraph has few nodes with ids far apart.
    if (highest - lowest < 1024 * nodes.size()) dense_.resize(highest - lowest + 1);
  }

  Mark& operator[](const Node& node) {
    const Id index = node.id() - lowest_;
    return index < dense_.size() ? dense_[index] : sparse_[node.id()];
  }

 private:
  Id lowest_ = 0;
  std::vector<Mark> dense_;
  std::unordered_map<Id, Mark> sparse_;
};

std::vector<Node*> by_origin(std::vector<Node*> nodes) {
  // The keys are copied, so that sorting doesn't fetch each node again and again.
  std::vector<std::pair<Id, Node*>> keyed;
  keyed.reserve(nodes.size());
  for (Node* node : nodes) keyed.emplace_back(node->origin, node);
  if (std::ranges::is_sorted(keyed, {}, &std::pair<Id, Node*>::first)) return nodes;
  std::ranges::stable_sort(keyed, {}, &std::pair<Id, Node*>::first);
  std::ranges::copy(keyed | std::views::values, nodes.begin());
  return nodes;
}

}  // namespace

Values values_read_by(const Node& node) {
  Values values = captured_values(node);
  values.insert(values.begin(), node.inputs().begin(), node.inputs().end());
  std::erase(values, nullptr);
  return values;
}

std::vector<Node*> topological_order(const Graph& graph) {
  using enum Marks::Mark;
  const std::vector<Node*> preferred = by_origin(graph.nodes());

  // A depth-first walk with its own stack, since chains may be longer than the call stack allows.
  struct Frame {
    Node* node;
    Values captured;
    size_t next = 0;
  };
  std::vector<Frame> stack;
  Marks marks(preferred);
  std::vector<Node*> order;
  order.reserve(preferred.size());

  const auto enter = [&](Node* node) {
    Marks::Mark& mark = marks[*node];
    if (mark == Entered) fail(*node, "it depends on its own result, so the graph has a cycle");
    if (mark == Placed) return;
    mark = Entered;
    stack.push_back({node, captured_values(*node)});
  };
  for (Node* start : preferred) {
    enter(start);
    while (!stack.empty()) {
      Frame& frame = stack.back();
      const Values& inputs = frame.node->inputs();
      const size_t at = frame.next++;
      if (at == inputs.size() + frame.captured.size()) {
        marks[*frame.node] = Placed;
        order.push_back(frame.node);
        stack.pop_back();
        continue;
      }
      const Value* read = at < inputs.size() ? inputs[at] : frame.captured[at - inputs.size()];
      Node* producer = read != nullptr ? read->producer() : nullptr;
      if (producer != nullptr && &producer->graph() == &graph) enter(producer);
    }
  }
  return order;
}

}  // namespace onnx_rewrite
