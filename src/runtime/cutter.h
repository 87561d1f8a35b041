#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/model.h"
#include "runtime/sample.h"

namespace onnx_rewrite::runtime {

using Nodes = std::vector<Node*>;

/// Some nodes of a model as a model of their own, with the values that they saw in one run.
struct Cut {
  /// The nodes of the original that it holds, producers first.
  Nodes nodes;
  Model model;
  Sample sample;
};

/// Cuts nodes out of a model whose facts are current.
class Cutter {
 public:
  /// Runs the evaluator, and keeps every value.
  Cutter(const Model& model, const Sample& sample);

  /// Whether its results follow from constants and shapes alone. Runtimes fold such nodes as they
  /// load a model, and many cannot give out the results.
  bool is_foldable(const Node& node) const { return foldable_.contains(&node); }
  bool follows_from_constants(const Node& node) const {
    return is_foldable(node) && foldable_.at(&node) == Source::Constants;
  }

  using Filter = std::function<bool(const Node&)>;
  /// The nodes must share one graph. A result that is read outside the cut becomes an output if
  /// `may_expose` its node; a node that no output needs is left out. Inputs keep their dynamic axes
  /// unless `is_static`. Nothing if there would be no output, or the run did not reach the nodes.
  std::optional<Cut> cut(const Nodes& nodes, const Filter& may_expose,
                         bool is_static = false) const;

 private:
  class Builder;
  enum class Source : uint8_t { Constants, Shapes };

  void classify(const Node& node);
  /// Null unless the run gave it a tensor that a runtime can be fed.
  const Tensor* tensor_of(const Value& value) const;

  const Model& model_;
  bool is_coarse_;
  Trace trace_;
  std::unordered_map<const Node*, Source> foldable_;
};

/// The node of `graph` that is `node`, or holds it in a subgraph.
Node* enclosing_node(Node* node, const Graph& graph);

}  // namespace onnx_rewrite::runtime
