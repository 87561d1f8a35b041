#pragma once

#include "passes/axes/propagation.h"
#include "rewrite/node_builder.h"

namespace onnx_rewrite::passes {

/// A list of `cold`, with `hot` at one position.
Ints one_hot(size_t count, size_t position, int64_t hot, int64_t cold);

/// Builds operands of one node that are right at any batch, from those at the traced batch.
class BatchBuilder : public rewrite::NodeBuilder {
 public:
  /// `batch` is an int64[1] that holds the batch.
  BatchBuilder(Node& node, const BatchFlow& flow, Value* batch)
      : NodeBuilder(node), node_(node), flow_(flow), batch_(batch) {}

  /// The sizes at any batch.
  Dims freed(Dims dims, size_t axis) const;
  /// Throws Error unless the size is a constant.
  int64_t fixed(const Dim& size) const;

  /// A list of ones, with the batch at one position.
  Value* factors(size_t count, size_t position);
  /// Takes one element of a list of sizes from the traced batch to the actual one.
  Value* scaled(Value* sizes, size_t count, size_t position);
  Value* with_element(Value* list, size_t count, size_t position, int64_t element);

  Value* copied(const Copy& copy);
  Value* moved(const Move& move);
  /// Adds to each of the node's indices the position at which its own sample begins. `data` and
  /// `traced_indices` are its first two operands before any was copied.
  Value* own_indices(const Value* data, const Value* traced_indices, const BatchPosition& batch_at);

 private:
  Value* reshape(Value* value, const Dims& from, const Dims& to);
  Value* first_sample(Value* value, const BatchPosition& batch_at, const Dim& inner);

  Node& node_;
  const BatchFlow& flow_;
  Value* batch_;
};

}  // namespace onnx_rewrite::passes
