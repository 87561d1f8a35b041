#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite {

/// A model-local function, or the body that the standard gives an operator.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  /// Attributes without a default.
  Strings attribute_names;
  Attributes attribute_defaults;
  std::unique_ptr<Graph> body;
  /// The serialized rest of the FunctionProto.
  std::string extras;
};

struct Model {
  explicit Model(Opsets opsets = {});

  /// The local function that `call` names, if any.
  const Function* function_called_by(const Node& call) const;
  /// The main graph, then each function's body.
  std::vector<Graph*> roots() const;

  /// The highest Id in use, so a vector indexed by Id needs one element more.
  std::shared_ptr<Id> last_id;
  std::unique_ptr<Graph> graph;
  std::vector<Function> functions;
  int64_t ir_version = 0;
  std::string producer_name;
  std::string producer_version;
  std::vector<std::pair<std::string, std::string>> metadata;
  /// The serialized rest of the ModelProto.
  std::string extras;
};

/// The nodes of the main graph, of subgraphs and of functions, in no particular order.
std::vector<Node*> all_nodes(const Model& model);

}  // namespace onnx_rewrite
