#include "ir/model.h"

namespace onnx_rewrite {

Model::Model(Opsets opsets)
    : last_id(std::make_shared<Id>(0)),
      graph(std::make_unique<Graph>(last_id, std::move(opsets))) {}

const Function* Model::function_called_by(const Node& call) const {
  for (const Function& function : functions) {
    if (function.name == call.op_type && function.domain == call.domain &&
        function.overload == call.overload) {
      return &function;
    }
  }
  return nullptr;
}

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
