#pragma once

// The simplifier's edits replace a value by an equal one. Lifting an opset and freeing a batch
// instead give a node other operands, in a copy of the model that is kept or dropped as a whole.

#include <string>
#include <utility>

#include "ir/graph.h"

namespace onnx_rewrite::passes {

/// Builds new operands for one node.
class Operands {
 public:
  explicit Operands(const Node& reader) : reader_(reader) {}

  Value* constant(Tensor data) const { return &reader_.graph().add_constant({}, std::move(data)); }
  Value* ints(const Ints& values) const { return constant(Tensor::list(values)); }
  Value* scalar(int64_t value) const { return constant(Tensor::scalar(value)); }

  Value* add(std::string op_type, const Values& inputs, Attributes attributes = {}) const {
    Node& node = reader_.graph().add_node(std::move(op_type), inputs);
    node.attributes = std::move(attributes);
    node.origin = reader_.origin;
    return &reader_.graph().add_result(node);
  }

 private:
  const Node& reader_;
};

}  // namespace onnx_rewrite::passes
