#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ir/datum.h"
#include "ir/model.h"

namespace onnx_rewrite::eval {

/// Whether equal inputs always give equal results. False for random operators, for Dropout that
/// may be training, for operators that we don't know, and for nodes whose bodies hold any of them.
bool is_pure(const Node& node, const Model& model);

/// Gives the datum of a non-constant value from outside the graph that is being run.
using Scope = std::function<Datum(const Value&)>;
/// Runs a subgraph of the node at hand on these arguments, and returns its outputs.
using BodyRunner = std::function<Data(const Graph& body, Data arguments)>;

struct Limits {
  /// Over all the loops of one run, so that nested loops end too.
  int64_t max_loop_trips = 1'000'000;
  /// What one loop may hold in its carried values and scan outputs.
  size_t max_loop_bytes = size_t{2} << 30;
  /// For each tensor that a kernel allocates, be it a result or a scratch copy.
  size_t max_tensor_bytes = Tensor::kMaxBytes;
};

/// Runs a node that has no subgraphs and calls no local function. Returns one datum for each
/// output. Errors name the node: Error for invalid operands, LimitExceeded for a tensor that is too
/// large, and Unsupported for an operator or a case that we can't run.
Data run_operator(const Node& node, std::span<const Datum> inputs, const Limits& limits = {});

bool is_control_flow(const Node& node);
/// The logic of If, Loop, Scan and SequenceMap, with the running of bodies left to the caller.
Data run_control_flow(const Node& node, std::span<const Datum> inputs, const BodyRunner& run_body);

/// The model may be edited between calls. Except from `run`, a result that only reshapes a deferred
/// tensor is deferred too.
class Evaluator {
 public:
  explicit Evaluator(const Model& model, Limits limits = {}) : model_(&model), limits_(limits) {}

  /// Runs the main graph on one datum for each input; Nothing takes the input's default.
  Data run(Data inputs);
  /// Runs any graph of the model. A value is freed after its last use.
  Data run_graph(const Graph& graph, Data inputs, const Scope& outer = {});
  /// Runs any node of the model: control flow and calls of local functions too.
  Data run_node(const Node& node, std::span<const Datum> inputs, const Scope& outer = {});

  /// If set, sees each input and each result, in subgraphs too but not inside functions.
  std::function<void(const Value&, const Datum&)> observer;

 private:
  const Model* model_;
  Limits limits_;
};

}  // namespace onnx_rewrite::eval
