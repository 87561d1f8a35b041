#include "api/input_shapes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "verify/inputs.h"

namespace onnx_rewrite {
namespace {

void declare_shape(Value& input, const std::vector<Axis>& shape) {
  Type& type = input.declared;
  if (type.kind != TypeKind::Tensor) fail(R"(input "{}" is not a tensor)", input.name);
  if (type.shape && type.shape->size() != shape.size()) {
    fail(R"(input "{}" is {}, so its shape needs {} axes, not {})", input.name, describe(type),
         type.shape->size(), shape.size());
  }
  type.shape = shape;
}

void substitute(Type& type, const std::map<std::string, int64_t>& dims) {
  if (!type.shape) return;
  for (Axis& axis : *type.shape) {
    if (const auto found = dims.find(axis.name); found != dims.end()) axis = {found->second};
  }
}

void expect_names(const Graph& graph, const std::map<std::string, int64_t>& dims) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) {
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      if (!axis.name.empty()) names.insert(axis.name);
    }
  }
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
  for (const auto& [name, shape] : options.input_shapes) {
    declare_shape(verify::input_named(model, name), shape);
  }
  expect_names(*model.graph, options.dims);
  for (Value* input : model.graph->inputs()) {
    substitute(input->declared, options.dims);
    expect_default_fits(*input);
  }

  // Inference corrects the other types, except after operators that it doesn't know.
  std::map<std::string, int64_t> meaningful = options.dims;
  std::erase_if(meaningful,
                [](const auto& dim) { return !Axis{.name = dim.first}.has_meaningful_name(); });
  for (Port& port : model.graph->ports()) substitute(port.type, meaningful);
  for (const Node* node : model.graph->nodes()) {
    for (Value* output : node->outputs()) {
      if (output != nullptr) substitute(output->declared, meaningful);
    }
  }
}

}  // namespace onnx_rewrite
