// Lifts opsets 1 to 6 to opset 7, with one step for each operator that changed. Inference runs
// alongside, since it can't read some old forms, and explicit broadcasting needs the ranks.

#include "passes/opset/lift_opset.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <unordered_map>

#include "ir/clone.h"
#include "ir/error.h"
#include "ir/order.h"
#include "ops/convert.h"
#include "passes/common/integers_between.h"
#include "rewrite/node_builder.h"
#include "schema/schema.h"
#include "shape/infer.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

bool is_legacy(const Graph* root) {
  return root->opset() > 0 && root->opset() < kOldestOpset;
}

int64_t rank_of(const Node& node, size_t input) {
  const Fact& fact = fact_of(node.input(input));
  if (!fact.has_rank()) unsupported(node, "the rank of input {} is unknown", input);
  return fact.rank();
}

Ints constant_input(const Node& node, size_t input) {
  const Fact& fact = fact_of(node.input(input));
  if (!fact.value || fact.value->count() == 0) unsupported(node, "input {} is not constant", input);
  return ops::to_ints(*fact.value);
}

bool has_one_element(const Value* value) {
  const auto sizes = fact_of(value).static_sizes();
  return sizes && element_count(*sizes) == 1;
}

void drop_inputs_from(Node& node, size_t first) {
  // A node's list of inputs only grows, so the shorter one needs a new node.
  if (node.inputs().size() <= first) return;
  const auto kept = std::span(node.inputs()).first(first);
  Node& shorter = node.graph().add_node(node.op_type, {kept.begin(), kept.end()});
  shorter.name = node.name;
  shorter.attributes = node.attributes;
  shorter.origin = node.origin;
  shorter.extras = node.extras;
  for (Value* output : node.outputs()) {
    if (output == nullptr) {
      Graph::add_omitted_result(shorter);
    } else {
      Graph::replace_uses(*output, node.graph().add_result(shorter, output->name));
    }
  }
  Graph::erase(node);
}

/// Broadcasting lines up last axes, so the second operand gets axes of 1 behind its own.
void align_second_operand(Node& node, int64_t axis) {
  const int64_t rank = rank_of(node, 0);
  const int64_t own = rank_of(node, 1);
  const auto start = shape::normalize_axis(axis, rank);
  if (!start || static_cast<int64_t>(*start) + own > rank) {
    fail(node, "{} axes do not fit into {} from axis {}", own, rank, axis);
  }
  const Ints added = integers_between(own, rank - static_cast<int64_t>(*start));
  if (added.empty()) return;
  node.set_input(1,
                 rewrite::NodeBuilder(node).add("Unsqueeze", {node.input(1)}, {{"axes", added}}));
}

void lift_broadcast(Node& node) {
  const auto* axis = node.find<int64_t>("axis");
  if (node.get<int64_t>("broadcast", 0) != 0 && axis != nullptr &&
      !has_one_element(node.input(1))) {
    align_second_operand(node, *axis);
  }
  erase_attribute(node.attributes, "axis");
}

/// A list of slopes held one for each channel.
void lift_prelu(Node& node) {
  if (has_one_element(node.input(1)) || rank_of(node, 1) != 1 || rank_of(node, 0) < 3) return;
  const Dim& channels = fact_of(node.input(0)).dims->at(1);
  if (!provably_different(channels, fact_of(node.input(1)).dims->front())) {
    align_second_operand(node, 1);
  }
}

void lift_batch_normalization(Node& node) {
  // The mode is now told by whether the statistics are among the outputs.
  const auto statistics = std::span(node.outputs()).subspan(node.outputs().empty() ? 0 : 1);
  if (node.get<int64_t>("is_test", 0) != 0) {
    for (Value* output : statistics) {
      if (output != nullptr && !output->uses().empty()) {
        unsupported(node, "its statistics are read although it is in test mode");
      }
    }
    for (Value* output : Values(statistics.begin(), statistics.end())) {
      if (output != nullptr) Graph::omit_result(*output);
    }
  }
  // Without `spatial`, runtimes now expect statistics for every position.
  if (node.get<int64_t>("spatial", 1) == 0 && rank_of(node, 1) == 1) {
    erase_attribute(node.attributes, "spatial");
  }
}

void lift_cast(Node& node) {
  const Attribute* to = find_attribute(node.attributes, "to");
  if (to == nullptr || !std::holds_alternative<std::string>(to->value)) return;
  std::string name = std::get<std::string>(to->value);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::optional<DataType> type = data_type_named(name);
  if (!type) fail(node, "{:?} does not name an element type", name);
  erase_attribute(node.attributes, "to");
  set_attribute(node.attributes, "to", static_cast<int64_t>(*type));
}

void lift_concat(Node& node) {
  set_attribute(node.attributes, "axis", node.get<int64_t>("axis", 1));
}

void lift_lp_pool(Node& node) {
  const auto power = node.get<float>("p", 2);
  if (power != std::floor(power) || std::abs(power) > 1e9F) {
    unsupported(node, "its power {} is not a whole number", power);
  }
  erase_attribute(node.attributes, "p");
  set_attribute(node.attributes, "p", static_cast<int64_t>(power));
}

void lift_pad(Node& node) {
  set_attribute(node.attributes, "pads", node.get<Ints>("paddings"));
  erase_attribute(node.attributes, "paddings");
}

void lift_reshape(Node& node) {
  node.set_input(1, rewrite::NodeBuilder(node).ints(node.get<Ints>("shape")));
  erase_attribute(node.attributes, "shape");
}

/// The defaults gained digits.
void lift_selu(Node& node) {
  set_attribute(node.attributes, "alpha", node.get<float>("alpha", 1.6732F));
  set_attribute(node.attributes, "gamma", node.get<float>("gamma", 1.0507F));
}

void lift_split(Node& node) {
  if (node.input(1) != nullptr) set_attribute(node.attributes, "split", constant_input(node, 1));
  drop_inputs_from(node, 1);
}

void lift_tile(Node& node) {
  Ints repeats(rank_of(node, 0), 1);
  const auto axis = shape::normalize_axis(constant_input(node, 2).front(), std::ssize(repeats));
  if (!axis) fail(node, "its axis is out of range");
  repeats[*axis] = constant_input(node, 1).front();
  node.set_input(1, rewrite::NodeBuilder(node).ints(repeats));
  drop_inputs_from(node, 2);
}

void lift_upsample(Node& node) {
  // Exporters wrote the later form before it had an opset.
  if (node.find<Floats>("scales") == nullptr) {
    const Floats scales = {1, 1, node.get<float>("height_scale"), node.get<float>("width_scale")};
    set_attribute(node.attributes, "scales", scales);
  }
  erase_attribute(node.attributes, "height_scale");
  erase_attribute(node.attributes, "width_scale");
  if (node.get<std::string>("mode", "") == "bilinear") {
    set_attribute(node.attributes, "mode", std::string("linear"));
  }
}

struct Change {
  /// The opset that brought the change.
  int since;
  void (*lift)(Node&);
};

const Change* change_of(const Node& node) {
  static const std::unordered_map<std::string_view, Change> kChanges = {
      {"Add", {7, lift_broadcast}},
      {"And", {7, lift_broadcast}},
      {"BatchNormalization", {7, lift_batch_normalization}},
      {"Cast", {6, lift_cast}},
      {"Concat", {4, lift_concat}},
      {"Div", {7, lift_broadcast}},
      {"Equal", {7, lift_broadcast}},
      {"GlobalLpPool", {2, lift_lp_pool}},
      {"Greater", {7, lift_broadcast}},
      {"Less", {7, lift_broadcast}},
      {"LpPool", {2, lift_lp_pool}},
      {"Mul", {7, lift_broadcast}},
      {"Or", {7, lift_broadcast}},
      {"PRelu", {7, lift_prelu}},
      {"Pad", {2, lift_pad}},
      {"Pow", {7, lift_broadcast}},
      {"Reshape", {5, lift_reshape}},
      {"Selu", {6, lift_selu}},
      {"Split", {2, lift_split}},
      {"Sub", {7, lift_broadcast}},
      {"Tile", {6, lift_tile}},
      {"Upsample", {7, lift_upsample}},
      {"Xor", {7, lift_broadcast}},
  };
  const auto found = kChanges.find(node.op_type);
  return found != kChanges.end() && node.opset < found->second.since ? &found->second : nullptr;
}

/// Infers the facts of a value that lifting has just made.
void infer_if_new(const Value* value, const Model& model) {
  if (value != nullptr && !value->fact && value->producer() != nullptr) {
    shape::infer_node(*value->producer(), model);
  }
}

void lift_graph(Graph& graph, const Model& model) {
  for (Node* node : topological_order(graph)) {
    for (const Value* input : node->inputs()) infer_if_new(input, model);
    // Inference can't read some old forms, so ranks may only now become known.
    shape::infer_node(*node, model);
    for (Graph* body : node->subgraphs()) lift_graph(*body, model);
    if (!node->domain.empty()) continue;
    if (const Change* change = change_of(*node)) change->lift(*node);
    node->opset = kOldestOpset;
    if (node->erased()) continue;
    for (const Value* input : node->inputs()) infer_if_new(input, model);
    shape::infer_node(*node, model);
  }
  for (Node* node : graph.nodes()) {
    if (!node->domain.empty() || schema::find_operator(node->op_type, node->opset) == nullptr) {
      continue;
    }
    for (const char* gone : {"broadcast", "consumed_inputs", "is_test", "output_sequence"}) {
      erase_attribute(node->attributes, gone);
    }
  }
}

}  // namespace

bool has_legacy_opset(const Model& model) {
  return is_legacy(model.graph.get());
}

Model lift_opset(const Model& legacy) {
  Model model = clone(legacy);
  shape::infer(model);
  for (Graph* root : model.roots()) {
    if (!is_legacy(root)) continue;
    root->opsets()[""] = kOldestOpset;
    lift_graph(*root, model);
  }
  return model;
}

}  // namespace onnx_rewrite::passes
