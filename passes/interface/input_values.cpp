// Turns inputs into constants. The simplifier then folds what they decide, such as an If.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "io/tensor_file.h"
#include "ir/clone.h"
#include "ir/error.h"
#include "ops/convert.h"
#include "ops/tensor/movement.h"
#include "options/arguments.h"
#include "options/test_data.h"
#include "passes/common/unused.h"
#include "passes/interface/input_shapes.h"
#include "passes/interface/stages.h"
#include "verify/free_run.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::passes {
namespace {

/// "16000", "true" or "[0.5,1]", as a vector. Whole numbers stay integers, so that none is rounded.
Tensor parse_literal(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '[' || letter == ']'; }, ' ');
  Ints wholes;
  std::vector<double> reals;
  for (std::string word : split(text, ',')) {
    word.erase(0, word.find_first_not_of(' '));
    word.erase(word.find_last_not_of(' ') + 1);
    if (word == "true" || word == "True") word = "1";
    if (word == "false" || word == "False") word = "0";
    const auto real = parse_number<double>(word);
    if (!real) fail(R"("{}" is no number, true or false, and names no .npy file)", word);
    reals.push_back(*real);
    if (const auto whole = parse_number<int64_t>(word)) wholes.push_back(*whole);
  }
  if (reals.empty()) fail("it is empty");
  return wholes.size() == reals.size() ? Tensor::list(wholes) : Tensor::list(reals);
}

/// Floats may be rounded. Nothing else may change.
Tensor in_element_type(const Tensor& given, DataType type) {
  if (given.type() == type) return given;
  if (given.type() == DataType::String || type == DataType::String) {
    fail("it is {}", describe(given));
  }
  Tensor converted = ops::convert(given, type);
  const auto survives = [&](double before, double after) {
    return is_float(type) ? std::isfinite(before) == std::isfinite(after) : before == after;
  };
  if (!std::ranges::equal(ops::to_doubles(given), ops::to_doubles(converted), survives)) {
    fail("{} cannot hold it", name_of(type));
  }
  return converted;
}

bool has_declared_shape(const Tensor& tensor, const Type& type) {
  const auto fits = [](const Axis& axis, int64_t size) {
    return !axis.is_static() || axis.size == size;
  };
  return !type.shape || std::ranges::equal(*type.shape, tensor.sizes(), fits);
}

/// One element fills the input. Several are its elements in order, and may size one dynamic axis.
Tensor in_declared_shape(const Tensor& elements, const Type& type) {
  if (!type.shape) return elements.count() == 1 ? elements.view_as({}) : elements;
  Ints sizes;
  for (const Axis& axis : *type.shape) sizes.push_back(axis.is_static() ? *axis.size : 1);
  const auto dynamic = std::ranges::count(*type.shape, false, &Axis::is_static);
  const int64_t fixed = element_count(sizes);
  if (dynamic == 0 && elements.count() == 1) return ops::filled_with(elements, sizes);
  if (dynamic > 1 || (dynamic == 1 && elements.count() < fixed)) {
    fail("that leaves its shape open; give the shape too, or a .npy file");
  }
  if (dynamic == 1 && fixed > 0) {
    const auto axis = std::ranges::find(*type.shape, false, &Axis::is_static) - type.shape->begin();
    sizes[axis] = elements.count() / fixed;
  }
  if (element_count(sizes) != elements.count()) fail("it has {} elements", elements.count());
  return elements.view_as(sizes);
}

Tensor constant_for(const Type& type, const NamedValues::mapped_type& value) {
  if (type.kind != TypeKind::Tensor) fail("only a tensor can be a constant");
  const auto* text = std::get_if<std::string>(&value);
  if (text != nullptr && !names_tensor_file(*text)) {
    const Tensor elements =
        type.element == DataType::String ? Tensor::of_strings({1}, {*text}) : parse_literal(*text);
    return in_declared_shape(in_element_type(elements, type.element), type);
  }
  const Datum datum = text != nullptr ? io::load_datum(*text) : Datum(std::get<Tensor>(value));
  if (!std::holds_alternative<Tensor>(datum)) fail("it is no tensor");
  Tensor tensor = in_element_type(std::get<Tensor>(datum), type.element);
  if (has_declared_shape(tensor, type)) return tensor;
  if (tensor.rank() > 0) fail("it is {}", describe(tensor));
  return in_declared_shape(tensor, type);
}

}  // namespace

Proposed make_inputs_constant(Job& job) {
  const Values& inputs = job.model.graph->inputs();
  std::map<size_t, Tensor> constants;
  for (const auto& given : job.options.input_values) {
    const Value& input = verify::input_named(job.model, given.first);
    const auto where = [&] {
      return fmt::format(R"(input "{}" is {}, and cannot take its value)", input.name,
                         describe(input.declared));
    };
    const Tensor tensor =
        with_context(where, [&] { return constant_for(input.declared, given.second); });
    constants[std::ranges::find(inputs, &input) - inputs.begin()] = tensor;

    // Axes of the same name in other inputs have that size too.
    Options sizes;
    for (size_t axis = 0; input.declared.shape && axis < tensor.sizes().size(); ++axis) {
      const Axis& own = (*input.declared.shape)[axis];
      if (own.has_meaningful_name()) sizes.dims[own.name] = tensor.sizes()[axis];
    }
    declare_input_shapes(job.model, sizes);
    job.has_facts = false;
  }

  Proposal proposal = {.subject = "the constant inputs", .model = clone(job.model)};
  Graph& graph = *proposal.model->graph;
  for (const auto& [index, tensor] : constants) {
    Value& input = *graph.inputs()[index];
    Graph::replace_uses(input, graph.add_constant(input.name + "_value", tensor));
    job.result.conversions.push_back(
        {"input_value", fmt::format(R"(input "{}" is now a constant)", input.name)});
  }
  proposal.oracle = [&job, constants](const Model& changed) {
    const auto with_values = [&](Data fed, uint64_t seed) {
      for (const auto& [index, tensor] : constants) fed[index] = tensor;
      return verify::run_alone(job.model, fed, seed);
    };
    return verify::verify_against(with_values, changed, job.early_verify_options(changed));
  };
  return proposal;
}

Proposed drop_unread_inputs(Job& job) {
  Graph& graph = *job.model.graph;
  Strings dropped;
  for (size_t index = graph.inputs().size(); index-- > 0;) {
    if (is_read(graph.inputs()[index])) continue;
    dropped.insert(dropped.begin(), graph.inputs()[index]->name);
    graph.erase_input(index);
  }
  job.result.conversions.push_back(
      {"input_value", fmt::format("nothing reads these inputs, which were removed: {}",
                                  fmt::join(dropped, ", "))});
  return {};
}

}  // namespace onnx_rewrite::passes
