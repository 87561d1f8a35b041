#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.h"
#include "verify/inputs/inputs.h"
#include "verify/shapes/prediction.h"

namespace onnx_rewrite::verify {

/// Stands for one ConcreteShape: equal tokens mean equal shapes.
using Token = uint32_t;
constexpr Token kUnknown = 0;

/// A run of a model in which only tiny tensors are computed. Of the rest it knows types and sizes.
struct ShapeRun {
  /// By value id.
  std::vector<Token> tokens;
  /// Why the model cannot run at these sizes; empty if nothing was found.
  std::string failure;
  /// How many nodes ran.
  size_t progress = 0;
  /// The node that failed, if it has no body.
  const Node* failed_node = nullptr;
  /// No size depends on data or on an unknown operator.
  bool complete = true;
  /// The elements of all results together.
  double elements = 0;
  /// Axes of size 1 over all results; they hide wrong permutations and broadcasts. An unknown
  /// result counts for several.
  int64_t unit_axes = 0;

  bool runs() const { return failure.empty(); }
};

/// Remembers what each operator made of each concrete shape, so that repeated layers, further sizes
/// and the other side of a comparison cost little more than a look-up for each node.
class ShapeCache {
 public:
  ShapeCache();

  struct NodeResult {
    std::vector<Token> results;
    bool fails = false;
    /// What the results add to the totals of a ShapeRun.
    double elements = 0;
    int64_t unit_axes = 0;
  };

  Token token_for(ConcreteShape concrete);
  const ConcreteShape& concrete(Token token) const { return concrete_shapes_[token]; }
  /// Numbers the node's operator and attributes.
  uint32_t kind_of(const Node& node);
  const NodeResult& apply(const Node& node, uint32_t kind, std::span<const Token> inputs);
  /// The outcomes worked out so far, which measures the time spent.
  size_t size() const { return outcomes_.size(); }

  static constexpr Token kOmitted = 1;

 private:
  std::deque<ConcreteShape> concrete_shapes_;
  std::unordered_map<std::string, Token> tokens_;
  std::unordered_map<std::string, uint32_t> kinds_;
  std::unordered_map<std::string, NodeResult> outcomes_;
  std::string key_;
};

class ShapeRunner {
 public:
  ShapeRunner(const Model& model, ShapeCache& memory);

  ShapeRun run_shapes(const InputSizes& sizes, const GivenInputs& given = {});
  const ShapeCache& memory() const { return memory_; }
  size_t node_count() const { return node_count_; }

 private:
  struct Instruction {
    const Node* node;
    uint32_t kind;
    uint32_t inputs;
    uint32_t outputs;
    /// What it gave last time. Nodes that no size affects then need no look-up.
    const ShapeCache::NodeResult* latest = nullptr;
  };
  /// A graph laid out flat, since it is walked hundreds of times.
  struct Program {
    std::vector<Instruction> instructions;
    /// The inputs and then the outputs of each instruction; 0 for one that is omitted.
    std::vector<Id> operands;
    /// The inputs that each `latest` was for, at the places of `operands`.
    std::vector<Token> latest_inputs;
  };

  Program& program_of(const Graph& graph);
  void run(const Graph& graph, ShapeRun& shape_run, int depth);
  std::vector<Token> run_body(const Node& node, const std::vector<Token>& inputs,
                              ShapeRun& shape_run, int depth);

  const Model& model_;
  ShapeCache& memory_;
  std::vector<Token> constants_;
  std::unordered_map<const Graph*, Program> programs_;
  size_t node_count_ = 0;
};

}  // namespace onnx_rewrite::verify
