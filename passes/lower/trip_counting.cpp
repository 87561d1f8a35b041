// Counts a Loop's trips by running only the scalar arithmetic of its body.

#include "passes/lower/trip_counting.h"

#include <unordered_map>

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ir/fact.h"
#include "ir/order.h"
#include "ops/convert.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// The values of one trip that are known, each of one element.
class Counters {
 public:
  std::optional<Tensor> of(const Value* value) const {
    if (value == nullptr) return std::nullopt;
    if (value->is_constant() && value->data->count() == 1) return value->data;
    const auto found = known_.find(value);
    return found != known_.end() ? std::optional(found->second) : std::nullopt;
  }

  void set(const Value* value, const std::optional<Tensor>& tensor) {
    if (tensor) known_.emplace(value, *tensor);
  }

  void run(const Node& node) {
    Data inputs;
    for (const Value* input : node.inputs()) {
      const auto tensor = of(input);
      if (!tensor) return;
      inputs.emplace_back(*tensor);
    }
    set(node.output(), std::get<Tensor>(eval::run_operator(node, inputs).front()));
  }

 private:
  std::unordered_map<const Value*, Tensor> known_;
};

std::optional<int64_t> run_counters(const Node& loop, Graph& body, const Model& model,
                                    int64_t limit) {
  std::vector<Node*> steps = topological_order(body);
  std::erase_if(steps, [&](const Node* node) {
    const bool keeps_count = schema::has_trait(*node, schema::kElementwise) || node->is("Identity");
    return !keeps_count || node->output() == nullptr || !eval::is_pure(*node, model);
  });
  const Interval most = fact_of(loop.input(0)).range;
  if (loop.input(0) != nullptr && most.low != most.high) return std::nullopt;

  // The condition, and then the carried values.
  std::vector<std::optional<Tensor>> state;
  for (size_t index = 1; index < loop.inputs().size(); ++index) {
    state.push_back(Counters().of(loop.input(index)));
  }
  for (int64_t trip = 0; trip <= limit && state.front(); ++trip) {
    const bool is_at_most = loop.input(0) != nullptr && trip >= most.low;
    if (is_at_most || ops::to_doubles(*state.front()).front() == 0) return trip;
    Counters counters;
    counters.set(body.inputs().front(), Tensor::scalar(trip));
    for (size_t index = 0; index < state.size(); ++index) {
      counters.set(body.inputs()[index + 1], state[index]);
    }
    for (const Node* node : steps) counters.run(*node);
    for (size_t index = 0; index < state.size(); ++index) {
      state[index] = counters.of(body.outputs()[index]);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> count_trips(const Node& loop, const Model& model, int64_t limit) {
  const std::vector<Graph*> bodies = loop.subgraphs();
  if (bodies.size() != 1 || loop.inputs().size() < 2 ||
      bodies.front()->inputs().size() != loop.inputs().size() ||
      bodies.front()->outputs().size() + 1 < loop.inputs().size()) {
    return std::nullopt;
  }
  try {
    return run_counters(loop, *bodies.front(), model, limit);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnx_rewrite::passes::lowering
