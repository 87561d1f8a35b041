#include "ir/model.h"

#include <utility>

#include "ir/error.h"

namespace onnx_rewrite {

void Functions::add(Function function) {
  if (!positions_.try_emplace({function.name, function.domain, function.overload}, size()).second) {
    fail("function \"{}\" is defined twice", function.name);
  }
  functions_.push_back(std::move(function));
}

void Functions::erase_if(const std::function<bool(const Function&)>& is_unwanted) {
  std::erase_if(functions_, is_unwanted);
  positions_.clear();
  for (Function& function : std::exchange(functions_, {})) add(std::move(function));
}

const Function* Functions::called_by(const Node& call) const {
  const auto found = positions_.find(std::tie(call.op_type, call.domain, call.overload));
  return found != positions_.end() ? &functions_[found->second] : nullptr;
}

Model::Model(Opsets opsets)
    : last_id(std::make_shared<Id>(0)),
      graph(std::make_unique<Graph>(last_id, std::move(opsets))) {}

std::vector<Graph*> Model::roots() const {
  std::vector<Graph*> graphs = {graph.get()};
  for (const Function& function : functions) graphs.push_back(function.body.get());
  return graphs;
}

std::vector<Node*> all_nodes(const Model& model) {
  std::vector<Node*> nodes;
  for (Graph* root : model.roots()) {
    for_each_graph(*root, [&](const Graph& graph) {
      const std::vector<Node*> own = graph.nodes();
      nodes.insert(nodes.end(), own.begin(), own.end());
    });
  }
  return nodes;
}

}  // namespace onnx_rewrite
