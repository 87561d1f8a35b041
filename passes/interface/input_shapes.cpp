#include "passes/interface/input_shapes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ir/axis_formula.h"
#include "ir/error.h"
#include "verify/inputs/inputs.h"

namespace onnx_rewrite::passes {
namespace {

/// What has become of each name that the inputs' axes had.
using AxesByName = std::map<std::string, Axis>;

void declare_shape(Value& input, std::vector<Axis> shape, AxesByName& renaming) {
  Type& type = input.declared;
  if (type.kind != TypeKind::Tensor) fail(R"(input "{}" is not a tensor)", input.name);
  if (type.shape && type.shape->size() != shape.size()) {
    fail(R"(input "{}" is {}, so its shape needs {} axes, not {})", input.name, describe(type),
         type.shape->size(), shape.size());
  }
  for (size_t axis = 0; type.shape && axis < shape.size(); ++axis) {
    if (shape[axis] == Axis()) shape[axis] = (*type.shape)[axis];
    renaming.emplace((*type.shape)[axis].name, shape[axis]);
  }
  type.shape = std::move(shape);
}

void substitute(Type& type, const AxesByName& renaming) {
  if (!type.shape) return;
  for (Axis& axis : *type.shape) {
    if (const auto found = renaming.find(axis.name); found != renaming.end()) axis = found->second;
  }
}

std::set<std::string> names_of_axes(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) {
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      if (!axis.name.empty()) names.insert(axis.name);
    }
  }
  return names;
}

/// Inference corrects sizes, but keeps names, and can't see past operators that it doesn't know.
void rename_in_results(Graph& graph, AxesByName renaming) {
  const std::set<std::string> in_use = names_of_axes(graph);
  std::erase_if(renaming, [&](const auto& entry) {
    return in_use.contains(entry.first) || !Axis{.name = entry.first}.has_meaningful_name();
  });
  for (Port& port : graph.ports()) substitute(port.type, renaming);
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) {
      if (output != nullptr) substitute(output->declared, renaming);
    }
  }
}

void expect_names(const Graph& graph, const std::map<std::string, int64_t>& dims) {
  const std::set<std::string> names = names_of_axes(graph);
  for (const auto& [name, size] : dims) {
    if (names.contains(name)) continue;
    if (names.empty()) fail(R"(no input has an axis named "{}", or any named axis)", name);
    fail(R"(no input has an axis named "{}"; there are {})", name, fmt::join(names, ", "));
  }
}

void expect_default_fits(const Value& input) {
  const auto fits = [](const Axis& axis, int64_t size) {
    return !axis.is_static() || axis.size == size;
  };
  if (input.data && input.declared.shape &&
      !std::ranges::equal(*input.declared.shape, input.data->sizes(), fits)) {
    fail(R"(input "{}" cannot be {}, since its default is {})", input.name,
         describe(input.declared), describe(*input.data));
  }
}

/// The sizes of the names that no input has any more.
SizesByName settled_sizes(const Graph& graph, const AxesByName& replaced) {
  const std::set<std::string> in_use = names_of_axes(graph);
  SizesByName sizes;
  for (const auto& [name, axis] : replaced) {
    if (axis.is_static() && !in_use.contains(name)) sizes[name] = *axis.size;
  }
  return sizes;
}

void expect_no_contradiction(const std::string& name, const AxisFormula& formula,
                             const SizesByName& sizes, int64_t requested) {
  const auto size = formula.evaluate(sizes);
  if (size && *size != requested) {
    fail(R"(the axis "{}" cannot be {}, since the other requested sizes make it {} = {})", name,
         requested, formula.with(sizes), *size);
  }
}

/// What becomes of the axes whose names are formulas over `known`, the names that the inputs had.
AxesByName carried_over(const Graph& graph, const std::set<std::string>& known,
                        const AxesByName& replaced) {
  const SizesByName sizes = settled_sizes(graph, replaced);
  for (const auto& [name, axis] : replaced) {
    const auto formula = AxisFormula::read(name, known);
    if (formula && axis.is_static()) expect_no_contradiction(name, *formula, sizes, *axis.size);
  }
  AxesByName derived;
  const auto derive = [&](const Type& type) {
    for (const Axis& axis : type.shape.value_or(std::vector<Axis>())) {
      const auto formula = AxisFormula::read(axis.name, known);
      const auto is_settled = [&](const std::string& name) { return sizes.contains(name); };
      if (!formula || std::ranges::none_of(formula->names(), is_settled)) continue;
      const auto size = formula->evaluate(sizes);
      if (!size && std::ranges::all_of(formula->names(), is_settled)) {
        fail(R"(the axis "{}" would be {}, which is no size)", axis.name, formula->with(sizes));
      }
      derived[axis.name] = size ? Axis{size} : Axis{.name = formula->with(sizes)};
    }
  };
  for (const Value* input : graph.inputs()) derive(input->declared);
  for (const Port& port : graph.ports()) derive(port.type);
  return derived;
}

void replace_axes(Graph& graph, const AxesByName& replacements) {
  for (Value* input : graph.inputs()) {
    substitute(input->declared, replacements);
    expect_default_fits(*input);
  }
  rename_in_results(graph, replacements);
}

}  // namespace

void declare_input_shapes(Model& model, const Options& options) {
  if (options.input_shapes.empty() && options.dims.empty()) return;
  const std::set<std::string> known = input_axis_names(*model.graph);
  AxesByName replaced;
  for (const auto& [name, shape] : options.input_shapes) {
    declare_shape(verify::input_named(model, name), shape, replaced);
  }
  rename_in_results(*model.graph, replaced);

  expect_names(*model.graph, options.dims);
  AxesByName fixed;
  for (const auto& [name, size] : options.dims) fixed[name] = {size};
  replace_axes(*model.graph, fixed);
  // An axis that --input-shape left under its name may have got its size since.
  for (auto& [name, axis] : replaced) {
    if (fixed.contains(axis.name)) axis = fixed[axis.name];
  }
  fixed.merge(replaced);
  replace_axes(*model.graph, carried_over(*model.graph, known, fixed));
}

}  // namespace onnx_rewrite::passes
