#include "verify/outline_rules.h"

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ops/kernel.h"
#include "verify/op_sets.h"

namespace onnx_rewrite::verify {
namespace {

using Results = std::vector<std::optional<Outline>>;

/// Elements for the kernels that look at nothing but sizes.
class NoElements : public TensorSource {
 public:
  Bytes load() const override {
    static const Bytes zeros(new std::byte[Tensor::kResidentBytes](),
                             std::default_delete<std::byte[]>());  // NOLINT(*-c-arrays)
    return zeros;
  }
};

bool is_known(const Outline& outline) {
  return outline.data || outline.type == DataType::Undefined;
}

bool is_tiny(const std::optional<Outline>& outline) {
  return outline && element_count(outline->sizes) <= Outline::kMaxElements;
}

Results run_kernel(const Node& node, std::span<const Outline> inputs, bool gives_elements) {
  static const auto no_elements = std::make_shared<const NoElements>();
  Data operands;
  for (const Outline& input : inputs) {
    if (input.type == DataType::Undefined) {
      operands.emplace_back();
    } else {
      operands.emplace_back(input.data ? *input.data
                                       : Tensor::deferred(input.type, input.sizes, no_elements));
    }
  }
  Results results;
  for (const Datum& datum : eval::run_operator(node, operands)) {
    results.emplace_back();
    if (const auto* tensor = std::get_if<Tensor>(&datum)) {
      results.back() =
          gives_elements ? outline_of(*tensor) : Outline{tensor->type(), tensor->sizes()};
    }
  }
  return results;
}

/// A shortcut past libonnx for the commonest operators of all.
std::optional<Outline> broadcast(const Node& node, std::span<const Outline> inputs) {
  if (node.opset < 7 || inputs.empty() ||
      !is_any(node, {"Add", "Div", "Erf", "Mul", "Neg", "Pow", "Relu", "Sigmoid", "Softmax", "Sqrt",
                     "Sub", "Tanh"})) {
    return std::nullopt;
  }
  Outline result = {inputs[0].type, inputs[0].sizes};
  for (const Outline& input : inputs.subspan(1)) {
    Ints& sizes = result.sizes;
    if (input.sizes.size() > sizes.size()) {
      sizes.insert(sizes.begin(), input.sizes.size() - sizes.size(), 1);
    }
    auto size = sizes.end() - std::ssize(input.sizes);
    for (const int64_t other : input.sizes) {
      if (*size == 1) *size = other;
      if (other != 1 && other != *size) fail(node, "its operands do not broadcast");
      ++size;
    }
  }
  return result;
}

/// Inference can always tell the sizes of these, so it fails only if the operands are invalid.
bool is_always_predicted(const Node& node, std::span<const Outline> inputs) {
  if (node.opset < 7) return false;
  if (is_any(node, {"Expand", "Slice", "Split", "Tile"})) {
    return !inputs.empty() && std::ranges::all_of(inputs.subspan(1), is_known);
  }
  return is_any(node, {"And", "AveragePool", "Concat", "Conv", "Equal", "Gather", "Gemm", "Greater",
                       "Less", "MatMul", "Max", "MaxPool", "Min", "Or", "Transpose", "Where"});
}

/// libonnx takes these on trust, and they are what ties an image model to one size.
void check_inner_sizes(const Node& node, std::span<const Outline> inputs) {
  if (inputs.size() < 2 || inputs[0].sizes.size() < 2 || inputs[1].sizes.size() < 2) return;
  const Ints& a = inputs[0].sizes;
  const Ints& b = inputs[1].sizes;
  const bool fits = node.is("Gemm")
                        ? a[node.get<int64_t>("transA", 0) != 0 ? 0 : 1] ==
                              b[node.get<int64_t>("transB", 0) != 0 ? 1 : 0]
                        : !node.is("Conv") || a[1] == b[1] * node.get<int64_t>("group", 1);
  if (!fits) fail(node, "its inner sizes differ");
}

Results results_of(const Node& node, std::span<const Outline> inputs) {
  // Kernels that draw numbers would give each size the same "known" draw.
  const bool all_known = std::ranges::all_of(inputs, is_known) && !is_random(node);
  if (all_known && !sizes_its_result_by_value(node)) return run_kernel(node, inputs, true);

  const ops::OpDef* kernel = ops::find_kernel(node);
  if (!inputs.empty() && kernel != nullptr && kernel->takes_deferred &&
      inputs[0].type != DataType::String) {
    if (is_any(node, {"Shape", "Size"})) return run_kernel(node, inputs, true);
    if (only_reshapes(node) && std::ranges::all_of(inputs.subspan(1), is_known)) {
      return run_kernel(node, inputs, false);
    }
  }
  if (std::optional<Outline> result = broadcast(node, inputs)) return {std::move(result)};

  check_inner_sizes(node, inputs);
  Results results = predict(node, inputs);
  if (!results.empty() && !results[0] && is_always_predicted(node, inputs)) {
    fail(node, "its operands do not fit");
  }
  if (all_known && std::ranges::all_of(results, is_tiny)) return run_kernel(node, inputs, true);
  for (const std::optional<Outline>& result : results) {
    if (result && element_count(result->sizes) == 0 &&
        is_any(node, {"AveragePool", "Conv", "MaxPool"})) {
      fail(node, "its input is smaller than its window");
    }
  }
  return results;
}

}  // namespace

std::vector<std::optional<Outline>> outline_results(const Node& node,
                                                    std::span<const Outline> inputs) {
  try {
    return results_of(node, inputs);
  } catch (const Unsupported&) {
    return {};
  }
}

}  // namespace onnx_rewrite::verify
