#include "io/limits.h"

#include <map>
#include <tuple>

#include "ir/error.h"

namespace onnx_rewrite::io {
namespace {

struct Extent {
  size_t nodes = 0;
  size_t depth = 0;
};

class Expansion {
 public:
  explicit Expansion(const Model& model) {
    for (const Function& function : model.functions) {
      const Key key = {function.domain, function.name, function.overload};
      if (!callees_.try_emplace(key, Callee{function.body.get()}).second) {
        fail("function \"{}\" is defined twice", function.name);
      }
    }
  }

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
      const auto callee = callees_.find({node->domain, node->op_type, node->overload});
      if (callee != callees_.end()) include(measure_call(*node, callee->second, level + 1));
      if (total.nodes > kMaxNodes) fail_on_too_many_nodes();
    }
    if (level + total.depth > kMaxNesting) fail_on_deep_nesting();
    return total;
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Callee {
    const Graph* body;
    bool entered = false;
    std::optional<Extent> extent = std::nullopt;
  };

  Extent measure_call(const Node& call, Callee& callee, size_t level) {
    if (!callee.extent) {
      if (callee.entered) fail(call, "the function is recursive, which ONNX forbids");
      callee.entered = true;
      callee.extent = measure(*callee.body, level);
    }
    return *callee.extent;
  }

  std::map<Key, Callee> callees_;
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
