// The reference interpreter. It runs a graph by its plan, frees each value after its last use, and
// hands each node to a local function, a kernel or the control-flow logic.

#include "eval/evaluator.h"

#include <algorithm>
#include <unordered_map>

#include "eval/budget.h"
#include "eval/expansion.h"
#include "eval/node_error.h"
#include "eval/plan.h"
#include "io/sparse_tensor.h"
#include "ir/error.h"
#include "ops/kernel.h"
#include "ops/loading.h"
#include "ops/tensor/indexing.h"

namespace onnx_rewrite::eval {
namespace {

using Observer = std::function<void(const Value&, const Datum&)>;

bool is_deferred(const Datum& datum) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  return tensor != nullptr && tensor->source() != nullptr;
}

Data loaded(Data data) {
  for (Datum& datum : data) {
    if (is_deferred(datum)) datum = ops::load_in_parallel(std::get<Tensor>(datum));
  }
  return data;
}

Data run_kernel(const ops::OpDef& kernel, const Node& node, std::span<const Datum> inputs) {
  if (node.has_attribute_reference()) unsupported(node, "an attribute is left to its caller");
  if (kernel.takes_deferred || std::ranges::none_of(inputs, is_deferred)) {
    return kernel.run({node, inputs});
  }
  return kernel.run({node, loaded({inputs.begin(), inputs.end()})});
}

Data fit_to_outputs(const Node& node, Data results) {
  for (size_t index = results.size(); index < node.outputs().size(); ++index) {
    if (node.output(index) != nullptr) {
      fail(node, "it has {} outputs, but gives {}", node.outputs().size(), results.size());
    }
  }
  results.resize(node.outputs().size());
  return results;
}

Tensor dense(const std::optional<io::SparseTensor>& sparse, std::string_view name) {
  if (!sparse) throw Unsupported(fmt::format("{:?} holds data of an unknown kind", name));
  return ops::densify(sparse->sizes, sparse->indices.load(), sparse->values.load());
}

Datum fetch(const Value& value, const Scope& outer) {
  if (value.is_constant() && value.data) return *value.data;
  if (value.kind() == Value::Kind::Opaque) return dense(io::sparse_tensor_in(value), value.name);
  if (!outer) fail("{:?} has no value here", value.name);
  return outer(value);
}

/// Runs graphs and nodes, and keeps their plans. The graphs must not change while it lives.
class Runner {
 public:
  /// Without a model there are no local functions.
  explicit Runner(const Model* model) : model_(model) {}

  Data run_graph(const Graph& graph, Data inputs, const Scope& outer, const Observer& observer) {
    const Plan& plan = plans_.try_emplace(&graph, graph).first->second;
    Data slots = bind(graph, plan, std::move(inputs), outer);
    for (size_t index = 0; observer && index < plan.inputs.size(); ++index) {
      observer(*graph.inputs()[index], slots[plan.inputs[index]]);
    }
    const Scope scope = [&](const Value& value) {
      // A body fetches constants by itself, so it asks only for values that it captures.
      const auto found = plan.slots.find(&value);
      return found != plan.slots.end() ? slots[found->second] : fetch(value, outer);
    };
    const auto take = [&](Plan::Read read) -> Datum {
      if (read.is_last) return std::move(slots[read.slot]);
      return slots[read.slot];
    };
    Data operands;
    for (const Plan::Step& step : plan.steps) {
      for (const Plan::Read read : step.inputs) operands.push_back(take(read));
      Data results = run_node(*step.node, operands, scope, observer);
      operands.clear();
      for (size_t index = 0; index < step.outputs.size(); ++index) {
        if (step.outputs[index] == Plan::kEmptySlot) continue;
        if (observer) observer(*step.node->output(index), results[index]);
        slots[step.outputs[index]] = std::move(results[index]);
      }
      for (const size_t slot : step.expiring) slots[slot] = Nothing{};
    }
    Data outputs;
    outputs.reserve(plan.outputs.size());
    for (const Plan::Read read : plan.outputs) outputs.push_back(take(read));
    return outputs;
  }

  Data run_node(const Node& node, std::span<const Datum> inputs, const Scope& outer,
                const Observer& observer) {
    try {
      return fit_to_outputs(node, dispatch(node, inputs, outer, observer));
    } catch (const std::exception&) {
      rethrow_naming(node);
    }
  }

 private:
  static Data bind(const Graph& graph, const Plan& plan, Data inputs, const Scope& outer) {
    if (inputs.size() != plan.inputs.size()) {
      fail("graph {:?} takes {} inputs, but got {}", graph.name, plan.inputs.size(), inputs.size());
    }
    Data slots(plan.slot_count());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const std::optional<Tensor>& fallback = graph.inputs()[index]->data;
      if (fallback && std::holds_alternative<Nothing>(inputs[index])) inputs[index] = *fallback;
      slots[plan.inputs[index]] = std::move(inputs[index]);
    }
    for (const auto& [value, slot] : plan.imports) slots[slot] = fetch(*value, outer);
    return slots;
  }

  Data dispatch(const Node& node, std::span<const Datum> inputs, const Scope& outer,
                const Observer& observer) {
    if (const Function* function =
            model_ != nullptr ? model_->functions.called_by(node) : nullptr) {
      return call(node, expansions_.of_local_function(*function, node), inputs);
    }
    if (node.is("Constant")) {
      // Kernels can't read it, since it stays a serialized message.
      const Attribute* sparse = find_attribute(node.attributes, "sparse_value");
      if (sparse != nullptr) return {dense(io::sparse_tensor_in(*sparse), sparse->name)};
    }
    if (const ops::OpDef* kernel = ops::find_kernel(node)) return run_kernel(*kernel, node, inputs);
    if (is_control_flow(node)) {
      return run_control_flow(node, inputs, [&](const Graph& body, Data arguments) {
        return run_graph(body, std::move(arguments), outer, observer);
      });
    }
    unsupported(node, "the evaluator does not implement this operator");
  }

  // An expanded body's values are not the model's, so no observer sees them.
  Data call(const Node& node, const Graph& body, std::span<const Datum> inputs) {
    Budget budget;
    budget.spend(node);
    Data arguments(inputs.begin(), inputs.end());
    arguments.resize(body.inputs().size());
    return run_graph(body, std::move(arguments), {}, {});
  }

  const Model* model_;
  Expansions expansions_;
  std::unordered_map<const Graph*, Plan> plans_;
};

}  // namespace

Data run_operator(const Node& node, std::span<const Datum> inputs, const Limits& limits) {
  const Budget budget(limits);
  return Runner(nullptr).run_node(node, inputs, {}, {});
}

Data Evaluator::run(Data inputs) {
  return loaded(run_graph(*model_->graph, std::move(inputs)));
}

Data Evaluator::run_graph(const Graph& graph, Data inputs, const Scope& outer) {
  const Budget budget(limits_);
  return Runner(model_).run_graph(graph, std::move(inputs), outer, observer);
}

Data Evaluator::run_node(const Node& node, std::span<const Datum> inputs, const Scope& outer) {
  const Budget budget(limits_);
  return Runner(model_).run_node(node, inputs, outer, observer);
}

}  // namespace onnx_rewrite::eval
