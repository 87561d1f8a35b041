// Extracts a subgraph: sets the new outputs, turns the named values into inputs of their inferred
// types, and erases what is then dead. An old input that is still needed is an error.

#include "passes/interface/cut.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/error.h"
#include "passes/common/unused.h"
#include "passes/opset/convert_opset.h"
#include "schema/schema.h"
#include "shape/declared_types.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {
namespace {

/// Null if this graph itself defines no value of that name.
Value* find_defined(const Graph& graph, const std::string& name) {
  const auto has_name = [&](const Value* value) { return value != nullptr && value->name == name; };
  Values values = graph.inputs();
  for (const Node* node : graph.nodes()) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), has_name);
  }
  // The root holds the constants of subgraphs too, whose names need not be unique.
  Values constants = graph.constants();
  std::ranges::stable_partition(constants, &Value::is_outermost);
  values.insert(values.end(), constants.begin(), constants.end());
  const auto found = std::ranges::find_if(values, has_name);
  return found != values.end() ? *found : nullptr;
}

[[noreturn]] void explain_unknown_name(const Model& model, const std::string& name) {
  for (const Node* node : all_nodes(model)) {
    for (const Graph* body : node->subgraphs()) {
      if (find_defined(*body, name) == nullptr) continue;
      fail(R"("{}" lies inside {}, and only the main graph can be cut)", name, describe(*node));
    }
  }
  for (const Node* node : model.graph->nodes()) {
    if (name.empty() || node->name != name || node->output() == nullptr) continue;
    fail(R"("{}" is a node, not a value; its result is "{}")", name, node->output()->name);
  }
  const size_t colon = name.rfind(':');
  if (colon != std::string::npos && find_defined(*model.graph, name.substr(0, colon)) != nullptr) {
    fail(R"(no value is named "{}", and "{}" is not an element type)", name,
         name.substr(colon + 1));
  }
  fail(R"(no value is named "{}")", name);
}

Value& value_named(const Model& model, const std::string& name) {
  const Graph& graph = *model.graph;
  const auto port = std::ranges::find(graph.ports(), name, &Port::name);
  if (port != graph.ports().end()) return *graph.outputs()[port - graph.ports().begin()];
  Value* value = name.empty() ? nullptr : find_defined(graph, name);
  if (value == nullptr) explain_unknown_name(model, name);
  return *value;
}

Values values_named(const Model& model, const std::vector<CutValue>& cut_values,
                    std::string_view role) {
  Values values;
  std::set<std::string_view> seen;
  for (const CutValue& cut_value : cut_values) {
    if (!seen.insert(cut_value.name).second)
      fail(R"("{}" is given twice as an {})", cut_value.name, role);
    values.push_back(&value_named(model, cut_value.name));
  }
  return values;
}

class Cutter {
 public:
  Cutter(Model& model, const Cut& cut) : model_(model), graph_(*model.graph), cut_(cut) {}

  void run() {
    shape::infer(model_);
    const std::set<const Graph*> called = called_bodies(model_);
    const Values old_inputs = graph_.inputs();
    const Values inputs = values_named(model_, cut_.inputs, "input");
    // Outputs come first, so that they too are served by the new inputs.
    set_outputs();
    for (size_t index = 0; index < inputs.size(); ++index) {
      add_input(*inputs[index], cut_.inputs[index]);
    }
    erase_unused(model_);
    drop_functions_no_longer_called(model_, called);
    if (!cut_.inputs.empty() || !cut_.outputs.empty()) erase_inputs(old_inputs);
    expect_one_value_for_each_name();
  }

 private:
  /// Dynamic axes that are provably equal get one name.
  Type type_at(const Value& value, const CutValue& cut_value, bool names_axes) {
    if (value.kind() == Value::Kind::Input) return value.declared;
    const Fact& fact = fact_of(&value);
    Type type = shape::type_of_fact(fact);
    if (type.kind == TypeKind::Unknown) type = value.declared;
    if (type.kind == TypeKind::Unknown) {
      if (cut_value.type) return {TypeKind::Tensor, *cut_value.type};
      fail(R"(the type of "{0}" is unknown; state it as {0}:DTYPE)", cut_value.name);
    }
    for (size_t axis = 0; names_axes && fact.dims && type.shape && axis < fact.dims->size();
         ++axis) {
      Axis& declared = (*type.shape)[axis];
      if (declared.is_static() || !declared.name.empty()) continue;
      const std::string own = fmt::format("{}_{}", cut_value.name, axis);
      declared.name = axis_names_.try_emplace((*fact.dims)[axis], own).first->second;
    }
    return type;
  }

  static Type seen_from_outside(Type type, const CutValue& cut_value) {
    if (!cut_value.type || *cut_value.type == type.element) return type;
    if (type.kind != TypeKind::Tensor)
      fail(R"("{}" is not a tensor, so it has no DTYPE)", cut_value.name);
    return {TypeKind::Tensor, *cut_value.type, type.shape};
  }

  Value& cast(Value& value, const Type& from, DataType to, const std::string& name) {
    if (from.element == to) return value;
    graph_.opsets().try_emplace("", kOldestOpset);
    Node& node = graph_.add_node("Cast", {&value});
    node.attributes = {{"to", static_cast<int64_t>(to)}};
    Value& result = graph_.add_result(node, name + "_cast");
    if (node.opset >= kOldestOpset &&
        schema::infer_types(node, std::span(&from, 1)).front().kind == TypeKind::Unknown) {
      fail(R"("{}": opset {} cannot cast {} to {})", name, node.opset, name_of(from.element),
           name_of(to));
    }
    return result;
  }

  void set_outputs() {
    std::vector<std::pair<Value*, Port>> outputs;
    const Values values = values_named(model_, cut_.outputs, "output");
    for (size_t index = 0; index < values.size(); ++index) {
      const CutValue& cut_value = cut_.outputs[index];
      const auto old = std::ranges::find(graph_.ports(), cut_value.name, &Port::name);
      Port port = old != graph_.ports().end() && old->type.kind != TypeKind::Unknown
                      ? *old
                      : Port{cut_value.name, type_at(*values[index], cut_value, false)};
      const Type own = std::exchange(port.type, seen_from_outside(port.type, cut_value));
      Value& result = cast(*values[index], own, port.type.element, cut_value.name);
      outputs.emplace_back(&result, std::move(port));
    }
    while (!outputs.empty() && !graph_.ports().empty()) graph_.erase_output(0);
    for (auto& [value, port] : outputs) graph_.add_output(*value, std::move(port));

    Strings names;
    for (const Port& port : graph_.ports()) names.push_back(port.name);
    for (const std::string& name : cut_.dropped_outputs) {
      if (std::ranges::count(names, name) > 0) continue;
      fail(R"(no output is named "{}"; there are {})", name, fmt::join(names, ", "));
    }
    for (size_t index = names.size(); index-- > 0;) {
      if (std::ranges::count(cut_.dropped_outputs, names[index]) > 0) graph_.erase_output(index);
    }
    if (graph_.ports().empty()) fail("no output would be left");
  }

  void add_input(Value& value, const CutValue& cut_value) {
    const Type own = type_at(value, cut_value, true);
    Value& input = graph_.add_input(cut_value.name, seen_from_outside(own, cut_value));
    if (value.kind() == Value::Kind::Input && input.declared.element == own.element) {
      input.data = value.data;
      input.extras = value.extras;
      input.data_extras = value.data_extras;
    }
    Graph::replace_uses(value, cast(input, input.declared, own.element, cut_value.name));
    // Its node may live on for another output.
    value.name.clear();
  }

  void erase_inputs(const Values& old_inputs) {
    Strings needed;
    for (size_t index = old_inputs.size(); index-- > 0;) {
      const Value& input = *old_inputs[index];
      if (input.uses().empty()) {
        graph_.erase_input(index);
      } else if (!cut_.inputs.empty() && !input.data) {
        const Node& reader = *input.uses().front().node;
        needed.push_back(reader.is_sink()
                             ? fmt::format(R"("{}" is an output)", input.name)
                             : fmt::format(R"("{}" is read by {})", input.name, describe(reader)));
      }
    }
    if (needed.empty()) return;
    std::ranges::reverse(needed);
    Error error(fmt::format("the outputs depend on inputs that the cut leaves out\n{}",
                            fmt::join(needed, "\n")));
    error.notes.emplace_back(
        "list those among the inputs too, or cut the paths that lead from them");
    throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
  }

  void expect_one_value_for_each_name() const {
    for (size_t index = 0; index < graph_.ports().size(); ++index) {
      const std::string& name = graph_.ports()[index].name;
      const auto input = std::ranges::find(graph_.inputs(), name, &Value::name);
      if (input != graph_.inputs().end() && *input != graph_.outputs()[index]) {
        fail(R"("{}" cannot be both an input and an output with a DTYPE)", name);
      }
    }
  }

  Model& model_;
  Graph& graph_;
  const Cut& cut_;
  std::map<Dim, std::string> axis_names_;
};

}  // namespace

void cut_graph(Model& model, const Cut& cut) {
  Cutter(model, cut).run();
}

}  // namespace onnx_rewrite::passes
