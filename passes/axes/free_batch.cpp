// The model is first fixed at the traced batch, where all its sizes mean what its author meant.
// Values without the batch keep that meaning, even those that measure a batch. Each node through
// which the batch passes then gets the sizes that it needs at any batch.

#include <ranges>
#include <set>

#include "ir/clone.h"
#include "ir/error.h"
#include "passes/axes/batch.h"
#include "passes/axes/propagation.h"
#include "passes/simplify/simplify.h"
#include "rewrite/node_builder.h"
#include "schema/schema.h"

namespace onnx_rewrite::passes {
namespace {

void run_passes(Model& model, const Strings& names) {
  Catalog catalog;
  catalog.select(names, {});
  simplify(model, catalog);
}

/// The first input that can hold a batch of vectors, or else one of numbers.
Batch static_batch(const Graph& graph) {
  for (const size_t least_rank : {2, 1}) {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      const Value& input = *graph.inputs()[index];
      const auto& shape = input.declared.shape;
      if (input.data || input.declared.kind != TypeKind::Tensor || !shape ||
          shape->size() < least_rank || shape->front().size.value_or(0) < 1) {
        continue;
      }
      return {*shape->front().size, {{index, 0}}};
    }
  }
  fail("no input declares a first axis that could be the batch");
}

Axis unused_batch_name(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) {
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      names.insert(axis.name);
    }
  }
  std::string name = "batch";
  while (names.contains(name)) name += '_';
  return {.name = name};
}

void declare_axis(Type& type, size_t axis, const Axis& dynamic) {
  if (!type.shape || axis >= type.shape->size() || !(*type.shape)[axis].is_static()) return;
  (*type.shape)[axis] = dynamic;
  type.extras.clear();
}

/// Frees the batch axis of every type that is stored.
void declare_batch(Graph& main, const BatchFlow& flow, const Axis& batch) {
  const auto declare = [&](Type& type, const Value* value) {
    const BatchPosition* batch_at = flow.position_of(value);
    if (batch_at == nullptr) return;
    const bool is_whole_axis = fact_of(value).dims->at(batch_at->axis) == flow.traced;
    declare_axis(type, batch_at->axis, is_whole_axis ? batch : Axis());
  };
  for_each_graph(main, [&](Graph& graph) {
    for (Value* input : graph.inputs()) declare(input->declared, input);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      declare(graph.ports()[index].type, graph.outputs()[index]);
    }
    for (const Node* node : graph.nodes()) {
      for (Value* output : node->outputs()) {
        if (output != nullptr) declare(output->declared, output);
      }
    }
  });
}

/// `preparation` names passes that leave alone whatever a node does across the batch.
FreedModel free_after(const Strings& preparation, const Model& model,
                      const std::optional<Batch>& batch) {
  FreedModel freed = {clone(model), batch ? *batch : static_batch(*model.graph)};
  Graph& graph = *freed.model.graph;
  const auto axis_of = [](const Graph& owner, std::pair<size_t, size_t> where) -> Axis& {
    return owner.inputs()[where.first]->declared.shape->at(where.second);
  };
  for (const auto& where : freed.batch.axes) axis_of(graph, where) = {freed.batch.traced};
  run_passes(freed.model, preparation);
  graph.ports() = model.graph->ports();
  for (const auto& where : freed.batch.axes) axis_of(graph, where) = axis_of(*model.graph, where);

  const BatchFlow flow = follow_batch(graph, freed.batch, !batch);
  const auto [first_input, first_axis] = *freed.batch.axes.begin();
  declare_batch(graph, flow,
                batch ? axis_of(graph, {first_input, first_axis}) : unused_batch_name(graph));
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    if (const BatchPosition* batch_at = flow.position_of(graph.inputs()[index])) {
      freed.batch.axes[index] = batch_at->axis;
    }
  }

  rewrite::NodeBuilder build(graph.sink());
  Value* size = build.add("Gather", {build.add("Shape", {graph.inputs()[first_input]}),
                                     build.ints({static_cast<int64_t>(first_axis)})});
  // Backwards, so that each node still finds the operands that the flow knows.
  for (const auto& [node, propagation] : flow.propagations | std::views::reverse) {
    adapt_to_batch(*node, propagation, flow, size);
    for (const Copy& copy : propagation.copies) {
      if (!copy.node->is_sink()) continue;
      declare_axis(copy.node->graph().ports()[copy.operand].type, copy.batch_at.axis, {});
    }
  }
  run_passes(freed.model, {"remove_dead_code"});
  return freed;
}

}  // namespace

FreedModel free_batch(const Model& model, const std::optional<Batch>& batch) {
  if (model.graph->opset() > schema::newest_opset()) {
    fail("opset {} is newer than this release knows", model.graph->opset());
  }
  Strings preparation = {"remove_dead_code", "fold_shapes", "inline_if", "inline_functions"};
  try {
    return free_after(preparation, model, batch);
  } catch (const Error&) {
    // Exporters build indices in loops and sequences, which hide even their rank.
    preparation.insert(preparation.end(), {"fold_constants", "unroll_loops", "dissolve_sequences"});
    try {
      return free_after(preparation, model, batch);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first names the user's own node
    }
    throw;
  }
}

}  // namespace onnx_rewrite::passes
