#include "io/limits.h"

#include <map>
#include <optional>

#include "ir/error.h"

namespace onnx_rewrite::io {
namespace {

struct Extent {
  size_t nodes = 0;
  size_t depth = 0;
};

class Expansion {
 public:
  explicit Expansion(const Model& model) : model_(model) {}

  /// `level` is the number of graphs and calls around `graph`.
  Extent measure(const Graph& graph, size_t level) {
    if (level > kMaxNesting) fail_on_deep_nesting();
    Extent total;
    const auto include = [&](const Extent& inner) {
      total.nodes += inner.nodes;
      total.depth = std::max(total.depth, inner.depth + 1);
    };
    for (const Node* node : graph.nodes()) {
      ++total.nodes;
      for (const Graph* subgraph : node->subgraphs()) include(measure(*subgraph, level + 1));
      if (const Function* callee = model_.functions.called_by(*node)) {
        include(measure_call(*node, *callee, level + 1));
      }
      if (total.nodes > kMaxNodes) fail_on_too_many_nodes();
    }
    if (level + total.depth > kMaxNesting) fail_on_deep_nesting();
    return total;
  }

 private:
  Extent measure_call(const Node& call, const Function& callee, size_t level) {
    const auto [entry, is_new] = extents_.try_emplace(&callee);
    if (is_new) entry->second = measure(*callee.body, level);
    if (!entry->second) fail(call, "the function is recursive, which ONNX forbids");
    return *entry->second;
  }

  const Model& model_;
  /// Nothing for a function that is being measured.
  std::map<const Function*, std::optional<Extent>> extents_;
};

}  // namespace

void fail_on_deep_nesting() {
  throw Unsupported(
      fmt::format("subgraphs and calls are nested deeper than the limit of {}", kMaxNesting));
}

void fail_on_too_many_nodes() {
  throw Unsupported(fmt::format("the model has more than the limit of {} nodes", kMaxNodes));
}

void check_expansion(const Model& model) {
  Expansion expansion(model);
  for (const Graph* root : model.roots()) expansion.measure(*root, 0);
}

}  // namespace onnx_rewrite::io
