#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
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

/// A model's functions, in the file's order.
class Functions {
 public:
  /// Throws Error if there is one of that name already.
  void add(Function function);
  void erase_if(const std::function<bool(const Function&)>& is_unwanted);
  /// The one that `call` names, if any.
  const Function* called_by(const Node& call) const;

  auto begin() const { return functions_.begin(); }
  auto end() const { return functions_.end(); }
  size_t size() const { return functions_.size(); }
  bool empty() const { return functions_.empty(); }
  const Function& operator[](size_t index) const { return functions_[index]; }

 private:
  std::vector<Function> functions_;
  /// By name, domain and overload.
  std::map<std::tuple<std::string, std::string, std::string>, size_t, std::less<>> positions_;
};

struct Model {
  explicit Model(Opsets opsets = {});

  /// The main graph, then each function's body.
  std::vector<Graph*> roots() const;

  /// The highest Id in use, so a vector indexed by Id needs one element more.
  std::shared_ptr<Id> last_id;
  std::unique_ptr<Graph> graph;
  Functions functions;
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
