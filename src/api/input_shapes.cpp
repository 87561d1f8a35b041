#include "api/input_shapes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "verify/inputs.h"

namespace onnx_rewrite {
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

}  // namespace

void declare_input_shapes(Model& model, const RewriteOptions& options) {
  if (options.input_shapes.empty() && options.dims.empty()) return;
  AxesByName replaced;
  for (const auto& [name, shape] : options.input_shapes) {
    declare_shape(verify::input_named(model, name), shape, replaced);
  }
  rename_in_results(*model.graph, replaced);

  expect_names(*model.graph, options.dims);
  AxesByName fixed;
  for (const auto& [name, size] : options.dims) fixed[name] = {size};
  for (Value* input : model.graph->inputs()) {
    substitute(input->declared, fixed);
    expect_default_fits(*input);
  }
  rename_in_results(*model.graph, fixed);
}

}  // namespace onnx_rewrite
