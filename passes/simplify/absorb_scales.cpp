// Removes a Mul or Div by a constant: walks up from it through layout changes, Splits and biases to
// a MatMul or Gemm, and folds the factor into that node's weight.

#include <algorithm>
#include <cmath>

#include "ops/convert.h"
#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/sections.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int kMaxDistance = 12;
constexpr int64_t kMaxFactors = 1 << 16;

/// One factor for the whole tensor, or one for each position along an axis.
struct Scale {
  std::vector<double> factors;
  std::optional<size_t> axis = std::nullopt;
};

/// Rebuilds the nodes above a value so that they give it scaled, by scaling a weight.
class Absorber {
 public:
  explicit Absorber(rewrite::Edit& edit) : edit_(edit) {}

  /// Null if no weight takes the scale. Nothing is built on a path that fails.
  Value* scaled(Value* value, const Scale& scale, int distance = 0) {
    const Node* node = value != nullptr ? value->producer() : nullptr;
    if (node == nullptr || distance == kMaxDistance || value->uses().size() != 1 ||
        &node->graph() != &edit_.root().graph() || node->has_attribute_reference() ||
        !fact_of(value).has_rank() || !fact_of(node->input(0)).has_rank()) {
      return nullptr;
    }
    if (node->is("Split")) return through_split(*value, scale, distance + 1);
    if (node->is("Add")) return through_bias(*node, scale, distance + 1);
    if (node->is("MatMul") || node->is("Gemm")) return into_product(*node, scale, distance + 1);
    const bool selects = node->is("Gather") || node->is("Slice") || node->is("Expand");
    if (!is_layout(node) && (!selects || scale.axis)) return nullptr;
    const auto before = scale.axis ? before_layout(*node, scale) : scale;
    return before ? rebuilt(*node, 0, scaled(node->input(0), *before, distance + 1)) : nullptr;
  }

 private:
  Value* rebuilt(const Node& node, size_t index, Value* input) {
    if (input == nullptr) return nullptr;
    Values inputs = node.inputs();
    inputs[index] = input;
    return edit_.add_like(node, inputs).output();
  }

  Value* times(Value* weight, const Scale& scale, bool along_rows = false) {
    const int64_t count = std::ssize(scale.factors);
    const Tensor factors = Tensor::of(along_rows ? Ints{count, 1} : Ints{count}, scale.factors);
    return edit_.add("Mul", {weight, edit_.constant(ops::convert(factors, weight->data->type()))});
  }

  static bool is_on_columns(const Node& node, const Scale& scale) {
    return !scale.axis || *scale.axis + 1 == fact_of(node.output()).dims->size();
  }

  static std::optional<Scale> before_layout(const Node& node, const Scale& scale) {
    const Dims& from = *fact_of(node.input(0)).dims;
    const std::span<const Dim> to = *fact_of(node.output()).dims;
    if (node.is("Transpose")) {
      const Ints* perm = node.find<Ints>("perm");
      return Scale{scale.factors,
                   perm != nullptr ? (*perm)[*scale.axis] : from.size() - 1 - *scale.axis};
    }
    // The axis must be cut from the input's last, which then repeats each factor.
    const auto width = from.empty() ? std::nullopt : from.back().constant();
    const auto inner = product(to.subspan(*scale.axis + 1)).constant();
    const int64_t count = std::ssize(scale.factors);
    if (!width || !inner || *inner == 0 || *width > kMaxFactors || *width % (*inner * count) != 0)
      return std::nullopt;
    Scale spread = {{}, from.size() - 1};
    for (int64_t index = 0; index < *width; ++index)
      spread.factors.push_back(scale.factors[index / *inner % count]);
    return spread;
  }

  Value* through_split(const Value& part, const Scale& scale, int distance) {
    const Node& split = *part.producer();
    const auto section = scale.axis ? std::nullopt : as_section(part);
    const auto size =
        section ? (*fact_of(section->whole).dims)[section->axis].constant() : std::nullopt;
    if (!size || *size > kMaxFactors || !section->start.is_constant() ||
        !section->end.is_constant() || section->end.offset() > *size)
      return nullptr;
    Scale whole = {std::vector<double>(static_cast<size_t>(*size), 1), section->axis};
    std::fill(whole.factors.begin() + section->start.offset(),
              whole.factors.begin() + section->end.offset(), scale.factors[0]);
    Value* input = scaled(split.input(0), whole, distance);
    if (input == nullptr) return nullptr;
    const Node& copy = edit_.add_like(split, {input});
    for (size_t index = 0; index < split.outputs().size(); ++index) {
      if (index != part.index()) edit_.substitute(split.output(index), copy.output(index));
    }
    return copy.output(part.index());
  }

  Value* through_bias(const Node& add, const Scale& scale, int distance) {
    const size_t side = add.input(0)->is_constant() ? 1 : 0;
    Value* bias = add.input(1 - side);
    if (bias == nullptr || !bias->is_constant() || bias->data->rank() != 1 ||
        !is_on_columns(add, scale) ||
        !same_shape(fact_of(add.input(side)), fact_of(add.output()))) {
      return nullptr;
    }
    Values inputs(2);
    inputs[side] = scaled(add.input(side), scale, distance);
    if (inputs[side] == nullptr) return nullptr;
    inputs[1 - side] = times(bias, scale);
    return edit_.add_like(add, inputs).output();
  }

  Value* into_product(const Node& node, const Scale& scale, int distance) {
    Value* weight = node.input(1);
    Value* bias = node.input(2);
    if (weight == nullptr) return nullptr;
    if (weight->is_constant() && weight->data->rank() == 2 && is_on_columns(node, scale) &&
        (bias == nullptr || bias->is_constant())) {
      const bool is_flipped = node.get<int64_t>("transB", 0) != 0;
      Values inputs = {node.input(0), times(weight, scale, is_flipped)};
      if (bias != nullptr) inputs.push_back(times(bias, scale));
      return edit_.add_like(node, inputs).output();
    }
    if (scale.axis || bias != nullptr) return nullptr;
    Value* left = rebuilt(node, 0, scaled(node.input(0), scale, distance));
    return left != nullptr ? left : rebuilt(node, 1, scaled(weight, scale, distance));
  }

  rewrite::Edit& edit_;
};

/// What multiplying or dividing by this constant does to a tensor of this rank.
std::optional<Scale> scale_of(const Tensor& given, int64_t rank, bool divides) {
  // In 16 bits, where a factor stands decides what overflows.
  if (given.type() != DataType::Float || given.count() == 0 || given.count() > kMaxFactors)
    return std::nullopt;
  Scale scale;
  if (given.count() > 1) {
    const auto along = std::ranges::find(given.sizes(), given.count());
    if (along == given.sizes().end()) return std::nullopt;
    scale.axis = rank - (given.sizes().end() - along);
  }
  for (const double number : ops::to_doubles(given)) {
    const bool is_moderate = std::abs(number) > 1e-12 && std::abs(number) < 1e12;
    if (!is_moderate) return std::nullopt;
    scale.factors.push_back(divides ? 1 / number : number);
  }
  return scale;
}

}  // namespace

Outcome absorb_scales(Node& node, Rewriter& rewriter) {
  if (node.input(0) == nullptr || node.input(1) == nullptr || node.opset < 7) return {};
  const size_t side = node.is("Mul") && node.input(0)->is_constant() ? 1 : 0;
  const Value* given = node.input(1 - side);
  const Fact& data = fact_of(node.input(side));
  if (!given->is_constant() || !same_shape(data, fact_of(node.output()))) return {};
  const auto scale = scale_of(*given->data, data.rank(), node.is("Div"));
  if (!scale || (scale->axis && (*data.dims)[*scale->axis] != std::ssize(scale->factors))) {
    return declined("the factors are extreme, or vary along several axes");
  }

  rewrite::Edit edit(rewriter, node);
  Value* result = Absorber(edit).scaled(node.input(side), *scale);
  return result != nullptr ? edit.replace(result)
                           : declined("no weight above it can take the factor");
}

}  // namespace onnx_rewrite::passes
