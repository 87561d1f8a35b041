#pragma once

// Where the batch lies in each value of a model whose facts are those at the traced batch.

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/fact.h"
#include "passes/axes/batch.h"

namespace onnx_rewrite::passes {

/// The axis, read as [outer, batch, inner], holds the samples in its middle.
struct BatchPosition {
  size_t axis = 0;
  Dim outer = 1;

  bool operator==(const BatchPosition&) const = default;
};

/// An operand that is the same for all samples, but is needed once for each.
struct Copy {
  Node* node;
  size_t operand;
  BatchPosition batch_at;
  /// One sample's worth is enough, since the node broadcasts it.
  bool broadcasts = false;
};

/// An operand that is given other sizes, with the batch at another position in them.
struct Move {
  size_t operand;
  Dims sizes;
  BatchPosition batch_at;
};

/// One way for the batch through a node.
struct Propagation {
  std::vector<std::pair<Value*, BatchPosition>> results = {};
  std::vector<Copy> copies = {};
  std::vector<Move> moves = {};
  /// The node's indices lie here, and address the batch axis of its data.
  std::optional<BatchPosition> indices = std::nullopt;
  /// The node picks the only sample, and so does what a Squeeze would.
  bool drops_batch_axis = false;
};

struct BatchFlow {
  int64_t traced = 1;
  /// A batch of 1 may jump to another axis, since simplifiers drop the Transposes that moved it.
  bool may_move = false;
  /// A value without a batch position is the same for all samples.
  std::unordered_map<const Value*, BatchPosition> positions_by_value = {};
  /// In topological order.
  std::vector<std::pair<Node*, Propagation>> propagations = {};

  const BatchPosition* position_of(const Value* value) const {
    const auto found = positions_by_value.find(value);
    return found != positions_by_value.end() ? &found->second : nullptr;
  }
};

/// How many elements of the axis lie behind each sample's position, if that is provable.
std::optional<Dim> inner_size(const Value* value, const BatchPosition& batch_at, int64_t traced);

/// How many elements of one sample lie before the batch in memory.
Dim elements_before(const Dims& sizes, const BatchPosition& batch_at);

/// The ways through a node that reads the batch, likeliest first. Throws Error if there is none.
std::vector<Propagation> propagations_through(Node& node, const BatchFlow& flow);

/// Throws Error unless the operand provably holds the same for each of the traced samples.
Copy copy_for_each_sample(Node& node, size_t operand, const BatchPosition& batch_at,
                          int64_t traced);

/// Follows the batch from `batch.axes` to the outputs. With `finds_more_inputs`, other inputs get
/// a batch too where they can. Throws Error naming the node that no choice gets past.
BatchFlow follow_batch(Graph& graph, const Batch& batch, bool finds_more_inputs);

/// Gives the node, and those in the propagation's copies, the operands they need at any batch.
/// `batch` is an int64[1] that holds it.
void adapt_to_batch(Node& node, const Propagation& propagation, const BatchFlow& flow,
                    Value* batch);

}  // namespace onnx_rewrite::passes
