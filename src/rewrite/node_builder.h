#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace onnx_rewrite::rewrite {

/// Adds nodes and constants to a graph, beside an anchor node whose origin they share.
///
/// There are two ways to change a model, and both build with this. An Edit replaces values by equal
/// ones, and is checked, journalled and undone on its own. A change of meaning (another opset, a
/// freed batch) instead works on a clone, which a stage verifies and adopts as a whole.
class NodeBuilder {
 public:
  /// Without a `model`, the new nodes get no facts.
  explicit NodeBuilder(const Node& anchor, const Model* model = nullptr)
      : model_(model), graph_(anchor.graph()), origin_(anchor.origin) {}
  NodeBuilder(const NodeBuilder&) = delete;
  NodeBuilder& operator=(const NodeBuilder&) = delete;
  virtual ~NodeBuilder() = default;

  Value* constant(Tensor data);
  Value* ints(const Ints& values) { return constant(Tensor::list(values)); }
  /// An int64 scalar.
  Value* integer(int64_t value) { return constant(Tensor::scalar(value)); }
  virtual Value* scalar(double value, DataType type);
  /// A standard operator with one result. A subclass may give a constant in its place.
  virtual Value* add(const std::string& op_type, Values inputs, Attributes attributes);
  Value* add(const std::string& op_type, Values inputs) {
    return add(op_type, std::move(inputs), {});
  }

  // These add nothing where that would change nothing.
  Value* cast(Value* value, DataType type);
  Value* concat(const Values& parts, size_t axis);

  /// In topological order.
  const std::vector<Node*>& new_nodes() const { return nodes_; }

 protected:
  /// At the graph's opset, unless another is given.
  Node& create(const std::string& op_type, const Values& inputs, Attributes attributes,
               size_t outputs, const std::string& domain = {}, int opset = 0);

  const Model* model_;
  std::vector<Node*> nodes_;
  Values constants_;

 private:
  Graph& graph_;
  Id origin_;
};

}  // namespace onnx_rewrite::rewrite
