#include <cmath>

#include "ops/convert.h"
#include "rules/interpreter.h"

namespace onnx_rewrite::rules {
namespace {

Tensor constant_for(const ExampleInput& input, size_t position, Interpreter& interpreter) {
  Ints sizes;
  for (const Axis& axis : *input.type.shape) sizes.push_back(*axis.size);
  const auto count = static_cast<size_t>(element_count(sizes));

  std::vector<double> values;
  if (input.values) {
    const Item given = interpreter.evaluate(*input.values);
    for (const Item& item :
         given.as<Items>() != nullptr ? *given.as<Items>() : Items(count, given)) {
      const auto number = as_number(item);
      if (!number) fail_at(input.values->location, "expected numbers");
      values.push_back(*number);
    }
  } else {
    // Multiples of the golden ratio never repeat, and spread evenly.
    for (size_t index = 0; index < count; ++index) {
      const auto step = static_cast<double>(index + 1 + position * 37);
      values.push_back(0.25 + 2 * std::fmod(step * 0.6180339887, 1.0));
    }
  }
  return ops::convert(Tensor::of(sizes, values), input.type.element);
}

}  // namespace

Model build_example(const Example& example) {
  Model model({{"", example.opset}});
  model.ir_version = 10;
  Graph& graph = *model.graph;
  graph.name = "example";
  Node& placeholder = graph.add_node("Identity", {});
  graph.add_output(graph.add_result(placeholder), {"result"});

  Rewriter rewriter(model, {.max_fold_growth = Interval::kUnbounded});
  Edit edit(rewriter, placeholder);
  Bindings bindings;
  Interpreter interpreter(bindings, edit, false);
  for (const ExampleInput& input : example.inputs) {
    Value* value = input.is_constant
                       ? edit.constant(constant_for(input, bindings.size(), interpreter))
                       : &graph.add_input(input.name, input.type);
    bindings.emplace_back(input.name, value);
  }
  shape::infer_inputs(model, {});
  Value* result = interpreter.to_value(interpreter.evaluate(example.graph), DataType::Float);
  if (const Outcome outcome = edit.replace(result); !outcome) {
    fail_at(example.location, "this example is no valid graph: " + std::string(outcome.reason));
  }
  shape::declare_types(model);
  return model;
}

}  // namespace onnx_rewrite::rules
