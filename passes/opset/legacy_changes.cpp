// The changes up to opset 7. Runtimes load nothing older, so there is no way down.

#include <cctype>
#include <cmath>

#include "passes/common/integers_between.h"
#include "passes/opset/opset_changes.h"

namespace onnx_rewrite::passes {
namespace {

int64_t first_constant(const NodeAdapter& adapter, size_t input, std::string_view role) {
  const Ints elements = adapter.constant_ints(input, role);
  if (elements.empty()) refuse("input {} is empty", input);
  return elements.front();
}

bool has_one_element(const Fact& fact) {
  const auto sizes = fact.static_sizes();
  return sizes && element_count(*sizes) == 1;
}

/// Broadcasting lines up last axes, so the second operand gets axes of 1 behind its own.
void align_second_operand(NodeAdapter& adapter, int64_t axis) {
  const int64_t rank = adapter.rank(0);
  const int64_t own = adapter.rank(1);
  const int64_t start = adapter.from_front(axis);
  if (start + own > rank) refuse("{} axes do not fit into {} from axis {}", own, rank, axis);
  const Ints added = integers_between(own, rank - start);
  if (added.empty()) return;
  adapter.node().set_input(1, adapter.add("Unsqueeze", {adapter.input(1), adapter.ints(added)}));
}

void lift_broadcast(NodeAdapter& adapter) {
  const auto* axis = adapter.node().find<int64_t>("axis");
  if (adapter.node().get<int64_t>("broadcast", 0) != 0 && axis != nullptr &&
      !has_one_element(adapter.fact(1))) {
    align_second_operand(adapter, *axis);
  }
  adapter.erase("axis");
}

/// A list of slopes held one for each channel.
void lift_prelu(NodeAdapter& adapter) {
  if (has_one_element(adapter.fact(1)) || adapter.rank(1) != 1 || adapter.rank(0) < 3) return;
  if (!provably_different(adapter.fact(0).dims->at(1), adapter.fact(1).dims->front())) {
    align_second_operand(adapter, 1);
  }
}

void lift_batch_normalization(NodeAdapter& adapter) {
  const Node& node = adapter.node();
  // The mode is now told by whether the statistics are among the outputs.
  for (size_t index = 1; node.get<int64_t>("is_test", 0) != 0 && index < node.outputs().size();
       ++index) {
    Value* statistic = node.output(index);
    if (statistic == nullptr) continue;
    if (!statistic->uses().empty()) refuse("its statistics are read although it is in test mode");
    Graph::omit_result(*statistic);
  }
  // Without `spatial`, runtimes now expect statistics for every position.
  if (node.get<int64_t>("spatial", 1) == 0 && adapter.rank(1) == 1) adapter.erase("spatial");
}

void lift_cast(NodeAdapter& adapter) {
  const Attribute* to = find_attribute(adapter.node().attributes, "to");
  if (to == nullptr || !std::holds_alternative<std::string>(to->value)) return;
  std::string name = std::get<std::string>(to->value);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::optional<DataType> type = data_type_named(name);
  if (!type) refuse("{:?} does not name an element type", name);
  adapter.set("to", static_cast<int64_t>(*type));
}

void lift_concat(NodeAdapter& adapter) {
  adapter.set("axis", adapter.node().get<int64_t>("axis", 1));
}

void lift_lp_pool(NodeAdapter& adapter) {
  const auto power = adapter.node().get<float>("p", 2);
  if (power != std::floor(power) || std::abs(power) > 1e9F) {
    refuse("its power {} is not a whole number", power);
  }
  adapter.set("p", static_cast<int64_t>(power));
}

void lift_pad(NodeAdapter& adapter) {
  adapter.set("pads", adapter.node().get<Ints>("paddings"));
  adapter.erase("paddings");
}

void lift_reshape(NodeAdapter& adapter) {
  adapter.node().set_input(1, adapter.ints(adapter.node().get<Ints>("shape")));
  adapter.erase("shape");
}

/// The defaults gained digits.
void lift_selu(NodeAdapter& adapter) {
  adapter.set("alpha", adapter.node().get<float>("alpha", 1.6732F));
  adapter.set("gamma", adapter.node().get<float>("gamma", 1.0507F));
}

void lift_split(NodeAdapter& adapter) {
  if (adapter.input(1) != nullptr) adapter.set("split", adapter.constant_ints(1, "sizes"));
  adapter.keep_inputs(1);
}

void lift_tile(NodeAdapter& adapter) {
  Ints repeats(adapter.rank(), 1);
  repeats[adapter.from_front(first_constant(adapter, 2, "axis"))] =
      first_constant(adapter, 1, "count");
  adapter.node().set_input(1, adapter.ints(repeats));
  adapter.keep_inputs(2);
}

void lift_upsample(NodeAdapter& adapter) {
  const Node& node = adapter.node();
  // Exporters wrote the later form before it had an opset.
  if (node.find<Floats>("scales") == nullptr) {
    adapter.set("scales",
                Floats{1, 1, node.get<float>("height_scale"), node.get<float>("width_scale")});
  }
  adapter.erase("height_scale");
  adapter.erase("width_scale");
  if (node.get<std::string>("mode", "") == "bilinear") adapter.set("mode", std::string("linear"));
}

}  // namespace

void add_legacy_changes(OpsetChanges& changes) {
  changes.insert(changes.end(), {
                                    {"BatchNormalization", 7, lift_batch_normalization},
                                    {"Cast", 6, lift_cast},
                                    {"Concat", 4, lift_concat},
                                    {"GlobalLpPool", 2, lift_lp_pool},
                                    {"LpPool", 2, lift_lp_pool},
                                    {"PRelu", 7, lift_prelu},
                                    {"Pad", 2, lift_pad},
                                    {"Reshape", 5, lift_reshape},
                                    {"Selu", 6, lift_selu},
                                    {"Split", 2, lift_split},
                                    {"Tile", 6, lift_tile},
                                    {"Upsample", 7, lift_upsample},
                                });
  for (const std::string_view op :
       {"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}) {
    changes.push_back({op, 7, lift_broadcast});
  }
}

}  // namespace onnx_rewrite::passes
