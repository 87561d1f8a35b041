#include "passes/common/unused.h"

#include <algorithm>
#include <ranges>

#include "ir/order.h"

namespace onnx_rewrite::passes {
namespace {

void erase_unused_nodes(const Graph& graph) {
  for (Node* node : topological_order(graph) | std::views::reverse) {
    if (std::ranges::none_of(node->outputs(), is_read)) {
      Graph::erase(*node);
      continue;
    }
    for (const Graph* body : node->subgraphs()) erase_unused_nodes(*body);
  }
}

}  // namespace

void erase_unused(Model& model) {
  for (const Graph* root : model.roots()) {
    erase_unused_nodes(*root);
    for (Value* constant : root->constants()) {
      if (constant->is_constant() && constant->uses().empty()) Graph::erase_constant(*constant);
    }
  }
}

std::set<const Graph*> called_bodies(const Model& model) {
  std::set<const Graph*> called;
  if (model.functions.empty()) return called;
  for (const Node* node : all_nodes(model)) {
    if (const Function* function = model.functions.called_by(*node))
      called.insert(function->body.get());
  }
  return called;
}

void drop_functions_no_longer_called(Model& model, const std::set<const Graph*>& called_before) {
  for (size_t count = 0; count != model.functions.size();) {
    count = model.functions.size();
    const std::set<const Graph*> called = called_bodies(model);
    model.functions.erase_if([&](const Function& function) {
      return called_before.contains(function.body.get()) && !called.contains(function.body.get());
    });
  }
}

}  // namespace onnx_rewrite::passes
