#include "verify/shapes/concrete_shape.h"

#include "eval/evaluator.h"
#include "ir/error.h"
#include "ops/kernel.h"
#include "verify/op_sets.h"
#include "verify/shapes/common_shapes.h"

namespace onnx_rewrite::verify {
namespace {

using Results = std::vector<std::optional<ConcreteShape>>;

/// Elements for the kernels that look at nothing but sizes.
class NoElements : public TensorSource {
 public:
  Bytes load() const override {
    static const Bytes zeros(new std::byte[Tensor::kResidentBytes](),
                             std::default_delete<std::byte[]>());  // NOLINT(*-c-arrays)
    return zeros;
  }
};

bool is_known(const ConcreteShape& concrete) {
  return concrete.data || concrete.type == DataType::Undefined;
}

bool is_tiny(const std::optional<ConcreteShape>& concrete) {
  return concrete && element_count(concrete->sizes) <= ConcreteShape::kMaxElements;
}

Results run_kernel(const Node& node, std::span<const ConcreteShape> inputs, bool gives_elements) {
  static const auto no_elements = std::make_shared<const NoElements>();
  Data operands;
  for (const ConcreteShape& input : inputs) {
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
      results.back() = gives_elements ? concrete_shape_of(*tensor)
                                      : ConcreteShape{tensor->type(), tensor->sizes()};
    }
  }
  return results;
}

/// Inference can always tell the sizes of these, so it fails only if the operands are invalid.
bool is_always_predicted(const Node& node, std::span<const ConcreteShape> inputs) {
  if (node.opset < 7) return false;
  if (is_any(node, {"Expand", "Slice", "Split", "Tile"})) {
    return !inputs.empty() && std::ranges::all_of(inputs.subspan(1), is_known);
  }
  return is_any(node, {"Concat", "Gather", "MatMul", "Max", "Min", "Transpose", "Where"});
}

/// libonnx does not check that the operands of Attention agree on the samples and the keys.
bool fits_attention(std::span<const ConcreteShape> inputs) {
  const auto agree = [&](size_t a, size_t b, bool on_keys) {
    if (b >= inputs.size() || inputs[a].sizes.size() < 3 || inputs[b].sizes.size() < 3) return true;
    const Ints& first = inputs[a].sizes;
    const Ints& second = inputs[b].sizes;
    return first[0] == second[0] && (!on_keys || first.end()[-2] == second.end()[-2]);
  };
  // Query and key, key and value, key and past key, past key and past value.
  return agree(0, 1, false) && agree(1, 2, true) && agree(1, 4, false) && agree(4, 5, true);
}

Results results_of(const Node& node, std::span<const ConcreteShape> inputs) {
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
  if (std::optional<ConcreteShape> result = common_shape(node, inputs)) return {std::move(result)};

  if (node.is("Attention") && !fits_attention(inputs)) fail(node, "its operands do not fit");
  Results results = predict(node, inputs);
  if (!results.empty() && !results[0] && is_always_predicted(node, inputs)) {
    fail(node, "its operands do not fit");
  }
  if (all_known && std::ranges::all_of(results, is_tiny)) return run_kernel(node, inputs, true);
  return results;
}

}  // namespace

std::vector<std::optional<ConcreteShape>> result_shapes(const Node& node,
                                                        std::span<const ConcreteShape> inputs) {
  try {
    return results_of(node, inputs);
  } catch (const Unsupported&) {
    return {};
  }
}

}  // namespace onnx_rewrite::verify
