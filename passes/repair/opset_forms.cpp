// A node in the form of another opset than the model's, as a tool leaves it that only changes the
// number. The schemas of all opsets say where the form is valid. The node is given the nearest of
// those, from which the opset converter then takes it to the model's.

#include <algorithm>
#include <cstdlib>
#include <map>

#include "ir/fact.h"
#include "passes/repair/node_repairs.h"
#include "schema/schema.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

/// One form with two meanings.
struct MeaningChange {
  int since;
  std::string before;
  std::string after;
};

/// Whether it makes no difference if the Softmax takes in the axes behind its own.
bool works_on_one_axis(const Node& softmax) {
  const Fact& data = fact_of(softmax.input(0));
  const auto* axis = softmax.find<int64_t>("axis");
  if (axis != nullptr && *axis == -1) return true;
  if (!data.has_rank()) return false;
  if (axis == nullptr) return data.rank() <= 2;
  const auto own = shape::normalize_axis(*axis, data.rank());
  return own && product(std::span(*data.dims).subspan(*own + 1)) == 1;
}

std::optional<MeaningChange> meaning_change_of(const Node& node) {
  if (node.has_attribute_reference()) return std::nullopt;
  const auto lacks = [&](const char* name) {
    return find_attribute(node.attributes, name) == nullptr;
  };
  if (is_any(node, {"Hardmax", "LogSoftmax", "Softmax"}) && !works_on_one_axis(node)) {
    return {{13, "over all axes from its own on", "along one axis"}};
  }
  if (node.is("RoiAlign") && lacks("coordinate_transformation_mode")) {
    return {{16, "with regions as they are given", "with regions shifted by half a pixel"}};
  }
  if (node.is("DFT") && lacks("axis") && node.input(2) == nullptr) {
    return {{20, "along axis 1", "along the last axis of the signal"}};
  }
  return std::nullopt;
}

[[noreturn]] void refuse_meanings(const Node& node, std::string_view fault,
                                  const MeaningChange& change) {
  refuse_readings(node, fault,
                  {fmt::format("as before opset {}: {}", change.since, change.before),
                   fmt::format("as since opset {}: {}", change.since, change.after)});
}

/// In rising order.
std::vector<int> opsets_that_take(Node& node, bool with_types) {
  std::vector<DataType> types;
  for (const Value* input : node.inputs()) {
    const Fact& fact = fact_of(input);
    types.push_back(with_types && fact.kind == TypeKind::Tensor ? fact.type : DataType::Undefined);
  }
  const int own = node.opset;
  std::vector<int> opsets;
  for (node.opset = 1; node.opset <= schema::newest_opset(); ++node.opset) {
    if (!schema::find_violation(node, types) && !last_opset_of_form(node)) {
      opsets.push_back(node.opset);
    }
  }
  node.opset = own;
  return opsets;
}

}  // namespace

std::optional<int> last_opset_of_form(const Node& node) {
  if (node.is("Resize") && node.opset > 10 && node.inputs().size() == 2) return 10;
  const bool lacks_parts = node.is("Split") && node.opset > 17 && node.input(1) == nullptr &&
                           find_attribute(node.attributes, "num_outputs") == nullptr;
  return lacks_parts ? std::optional(17) : std::nullopt;
}

NodeRepair adopt_opset_of_form(Node& node, const Model& /*model*/) {
  // Its first version was withdrawn, and has the form of the second but another meaning.
  if (node.is("GroupNormalization")) return std::nullopt;
  std::vector<int> opsets = opsets_that_take(node, false);
  if (opsets.empty() || std::ranges::binary_search(opsets, node.opset)) return std::nullopt;
  if (std::vector<int> typed = opsets_that_take(node, true); !typed.empty()) {
    opsets = std::move(typed);
  }
  std::string fault = schema::find_violation(node, std::vector<DataType>(node.inputs().size()))
                          .value_or(fmt::format("opset {} has no such node", node.opset));
  fault = fault.substr(0, fault.find('\n'));
  const auto change = meaning_change_of(node);
  if (change && opsets.front() < change->since && change->since <= opsets.back()) {
    refuse_meanings(node, fault, *change);
  }
  const int own = node.opset;
  node.opset = std::ranges::min(opsets, {}, [&](int opset) { return std::abs(opset - own); });
  return fmt::format("it was converted from opset {}, whose form it has: {}", node.opset, fault);
}

NodeRepair adopt_opset_of_types(Node& node, const Model& /*model*/) {
  const std::vector<int> opsets = opsets_that_take(node, true);
  const auto later = std::ranges::upper_bound(opsets, node.opset);
  if (later == opsets.end() || node.is("GroupNormalization")) return std::nullopt;
  const auto change = meaning_change_of(node);
  if (change && node.opset < change->since && change->since <= *later) return std::nullopt;
  node.opset = *later;
  return fmt::format("it takes its operands' types only since opset {}, and was converted", *later);
}

void expect_meanings_survive(const Model& model) {
  const std::vector<Node*> nodes = all_nodes(model);
  const int declared = model.graph->opset();
  // By opset, the first node that has its form. One that a repair has built is no evidence.
  std::map<int, const Node*> witnesses;
  for (const Node* node : nodes) {
    if (node->domain.empty() && node->opset != declared && node->origin == node->id()) {
      witnesses.emplace(node->opset, node);
    }
  }
  for (const auto& [opset, witness] : witnesses) {
    for (const Node* node : nodes) {
      const auto change = meaning_change_of(*node);
      if (!change || (opset < change->since) == (node->opset < change->since)) continue;
      refuse_meanings(*node,
                      fmt::format("the model declares opset {}, but {} has the form of opset {}",
                                  declared, describe(*witness), opset),
                      *change);
    }
  }
}

}  // namespace onnx_rewrite::passes
