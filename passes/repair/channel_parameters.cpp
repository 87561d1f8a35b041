// Parameters that old exporters wrote with one element for each channel, where the opset has since
// come to want another shape.

#include <algorithm>

#include "ir/fact.h"
#include "passes/repair/node_repairs.h"
#include "rewrite/node_builder.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes {
namespace {

/// Since opset 7 the slopes are broadcast, so a vector lines up with the last axis.
bool slopes_miss_last_axis(const Node& node, const Dim& slopes) {
  const Dim& last = fact_of(node.input(0)).dims->back();
  if (!slopes.is_constant() || slopes == 1) return false;
  if (last.is_constant()) return last != slopes;
  const auto fits = [&](const Type& type) {
    return type.shape && !type.shape->empty() && type.shape->back().size == slopes.constant();
  };
  const auto is_fitting_output = [&](const Use& use) {
    return use.node->is_sink() && fits(use.node->graph().ports()[use.index].type);
  };
  const Value* result = node.output();
  if (result == nullptr || fits(node.input(0)->declared) || fits(result->declared) ||
      std::ranges::any_of(result->uses(), is_fitting_output)) {
    return false;
  }
  // A dynamic last axis may hold the features, unless the producer is known to put them second.
  const Node* producer = node.input(0)->producer();
  return producer != nullptr && schema::has_trait(*producer, schema::kPerSample);
}

}  // namespace

bool misplaces_channel_parameters(const Node& node) {
  if (!is_any(node, {"BatchNormalization", "PRelu"}) || node.has_attribute_reference())
    return false;
  const Fact& data = fact_of(node.input(0));
  const Fact& parameters = fact_of(node.input(1));
  if (!parameters.has_rank() || parameters.rank() != 1) return false;
  if (node.is("BatchNormalization")) {
    const Attribute* spatial = find_attribute(node.attributes, "spatial");
    // On a matrix both settings mean the same, and runtimes take both.
    return spatial != nullptr && identical(spatial->value, int64_t{0}) &&
           (!data.has_rank() || data.rank() > 2);
  }
  return data.has_rank() && data.rank() > 2 && (*data.dims)[1] == parameters.dims->front() &&
         slopes_miss_last_axis(node, parameters.dims->front());
}

NodeRepair fit_channel_parameters(Node& node, const Model& model) {
  if (!misplaces_channel_parameters(node)) return std::nullopt;
  if (node.is("BatchNormalization")) {
    erase_attribute(node.attributes, "spatial");
    return "spatial=0 does not fit parameters for each channel, and was dropped";
  }
  Ints shape(fact_of(node.input(0)).rank() - 1, 1);
  shape.front() = fact_of(node.input(1)).dims->front().offset();
  rewrite::NodeBuilder build(node, &model);
  node.set_input(1, build.add("Reshape", {node.input(1), build.ints(shape)}));
  return fmt::format("its slopes fit only the channels, and now have the shape [{}]",
                     fmt::join(shape, ","));
}

}  // namespace onnx_rewrite::passes
