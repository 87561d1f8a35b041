// The symbolic contents of small tensors, and the ranges of integer tensors of any size.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "eval/evaluator.h"
#include "ops/convert.h"
#include "schema/traits.h"
#include "shape/number.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {
namespace {

/// Float constants take part if they are multiples of one over this.
constexpr int64_t kFinestDenominator = 256;

bool is_whole_type(DataType type) {
  return type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
}

bool is_wide_float(DataType type) {
  return type == DataType::Float || type == DataType::Double;
}

/// How many leading inputs hold the elements that the node only moves around.
size_t moved_inputs(const Node& node) {
  if (node.is("Concat")) return node.inputs().size();
  return schema::has_trait(node, schema::kReshaping | schema::kRearranging) ? 1 : 0;
}

std::optional<size_t> small_count(const Fact& fact) {
  const auto sizes = fact.static_sizes();
  if (!sizes || element_count(*sizes) > Fact::kMaxContents) return std::nullopt;
  return static_cast<size_t>(element_count(*sizes));
}

std::optional<std::vector<Number>> numbers_of(const Value* value, bool invent_symbols) {
  const Fact& fact = fact_of(value);
  const auto elements = fact.contents || !invent_symbols ? fact.contents : elements_of(value);
  if (!elements) return std::nullopt;
  std::vector<Number> numbers;
  for (const Dim& element : *elements) numbers.push_back({element, fact.denominator, fact.rounded});
  return numbers;
}

void store(Fact& fact, const std::vector<Number>& numbers) {
  int64_t denominator = 1;
  for (const Number& number : numbers) {
    denominator = std::lcm(denominator, number.denominator);
    if (denominator > kMaxAxisSize) return;
  }
  Dims contents;
  for (const Number& number : numbers) {
    contents.push_back(number.numerator * (denominator / number.denominator));
  }
  fact.rounded = std::ranges::any_of(numbers, &Number::rounded);
  fact.denominator = denominator;
  fact.contents = std::move(contents);
}

/// Runs the node on the positions of the elements, which shows where each one goes.
void move_contents(const Node& node, Facts& results) {
  if (!std::ranges::all_of(results,
                           [](const Fact& fact) { return small_count(fact).has_value(); })) {
    return;
  }
  std::vector<Number> numbers;
  Data inputs;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Fact& fact = input(node, index);
    if (index >= moved_inputs(node)) {
      if (node.input(index) != nullptr && !fact.value) return;
      inputs.push_back(fact.value ? Datum(*fact.value) : Datum());
      continue;
    }
    const auto own = numbers_of(node.input(index), true);
    if (!own) return;
    Ints positions(own->size());
    std::iota(positions.begin(), positions.end(), std::ssize(numbers));
    inputs.emplace_back(Tensor::of(*fact.static_sizes(), positions));
    numbers.insert(numbers.end(), own->begin(), own->end());
  }
  const Data outputs = eval::run_operator(node, inputs);
  for (size_t index = 0; index < results.size() && index < outputs.size(); ++index) {
    const auto* positions = std::get_if<Tensor>(&outputs[index]);
    if (positions == nullptr || positions->sizes() != results[index].static_sizes()) continue;
    std::vector<Number> moved;
    for (const int64_t position : positions->data<int64_t>()) moved.push_back(numbers[position]);
    store(results[index], moved);
  }
}

void compute_contents(const Node& node, Fact& result) {
  const auto count = small_count(result);
  if (!count) return;
  std::vector<std::vector<Number>> inputs;
  for (const Value* value : node.inputs()) {
    if (value == nullptr) continue;
    auto numbers = numbers_of(value, false);
    if (!numbers || (numbers->size() != 1 && numbers->size() != *count)) return;
    inputs.push_back(std::move(*numbers));
    if (node.is("CastLike")) break;
  }
  std::vector<Number> numbers;
  for (size_t index = 0; index < *count; ++index) {
    std::vector<Number> operands;
    operands.reserve(inputs.size());
    for (const auto& own : inputs) operands.push_back(own[own.size() == 1 ? 0 : index]);
    const auto number = apply(node, result.type, operands);
    if (!number) return;
    numbers.push_back(*number);
  }
  store(result, numbers);
}

/// The product, sum, least or greatest of a whole list of sizes.
void reduce_contents(const Node& node, Fact& result) {
  const Dims* elements = input(node, 0).integers();
  if (result.type != DataType::Int64 || elements == nullptr || elements->empty() ||
      small_count(result) != 1) {
    return;
  }
  const auto is_data = [](const Atom& atom) { return atom.kind == Atom::Kind::UnknownElement; };
  if (std::ranges::any_of(*elements, [&](const Dim& dim) { return mentions(dim, is_data); }))
    return;
  Dim total = elements->front();
  for (const Dim& element : std::span(*elements).subspan(1)) {
    if (node.is("ReduceProd")) total = total * element;
    if (node.is("ReduceSum")) total = total + element;
    if (node.is("ReduceMin")) total = min(total, element);
    if (node.is("ReduceMax")) total = max(total, element);
  }
  result.contents = Dims{total};
}

Interval hull(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval range_of_contents(const Dims& contents) {
  Interval range = contents.empty() ? Interval{} : bounds(contents[0]);
  for (const Dim& element : contents) range = hull(range, bounds(element));
  return range;
}

/// Treats each operand as one unknown number within its range.
Interval compute_range(const Node& node, DataType type) {
  std::vector<Number> operands;
  for (const Value* value : node.inputs()) {
    const Fact& fact = fact_of(value);
    if (value == nullptr) continue;
    if (!is_whole_type(fact.type)) return {};
    const Interval range = fact.range;
    operands.push_back({range.low == range.high ? Dim(range.low)
                                                : Dim(Atom{.kind = Atom::Kind::UnknownElement,
                                                           .key = operands.size(),
                                                           .bounds = range})});
  }
  const auto number = apply(node, type, operands);
  return number ? bounds(number->numerator) : Interval{};
}

Interval infer_range(const Node& node, const Fact& result) {
  if (const Dims* contents = result.integers()) return range_of_contents(*contents);
  if (const size_t count = moved_inputs(node); count > 0) {
    Interval range = input(node, 0).range;
    for (size_t index = 1; index < count; ++index) range = hull(range, input(node, index).range);
    return range;
  }
  if (node.is("ConstantOfShape")) return fact_of_tensor(node.get<Tensor>("value")).range;
  if (node.is("Range")) return hull(input(node, 0).range, input(node, 1).range);
  if (node.is("NonZero") || node.is("ArgMax") || node.is("ArgMin")) return {0, kMaxAxisSize};
  return is_arithmetic(node) ? compute_range(node, result.type) : result.range;
}

/// A tensor whose contents are all constant is known outright.
void materialize(Fact& fact) {
  const auto whole = fact.contents && !fact.rounded ? as_constants(*fact.contents) : std::nullopt;
  if (!whole) return;
  if (is_whole_type(fact.type)) {
    fact.value = ops::convert(Tensor::of(*fact.static_sizes(), *whole), fact.type);
    return;
  }
  std::vector<double> floats;
  for (const int64_t numerator : *whole) {
    floats.push_back(static_cast<double>(numerator) / static_cast<double>(fact.denominator));
  }
  fact.value = ops::convert(Tensor::of(*fact.static_sizes(), floats), fact.type);
}

}  // namespace

Fact fact_of_tensor(const Tensor& tensor) {
  Fact fact = {tensor.type(), Dims(tensor.sizes().begin(), tensor.sizes().end())};
  fact.value = tensor;
  if (tensor.count() > Fact::kMaxContents) return fact;
  if (is_whole_type(tensor.type())) {
    const Ints values = ops::to_ints(tensor);
    fact.contents = Dims(values.begin(), values.end());
    fact.range = range_of_contents(*fact.contents);
  } else if (is_wide_float(tensor.type())) {
    std::vector<Number> numbers;
    for (const double value : ops::to_doubles(tensor)) {
      const double scaled = value * kFinestDenominator;
      const bool is_negative_zero = value == 0 && std::signbit(value);
      if (scaled != std::floor(scaled) || std::abs(value) > 1 << 24 || is_negative_zero)
        return fact;
      const auto numerator = static_cast<int64_t>(scaled);
      const int64_t common = std::gcd(numerator, kFinestDenominator);
      numbers.push_back({numerator / common, kFinestDenominator / common});
    }
    store(fact, numbers);
  }
  return fact;
}

void infer_contents(const Node& node, Facts& results) {
  Fact& first = results[0];
  if (!is_whole_type(first.type) && !is_wide_float(first.type)) return;
  if (moved_inputs(node) > 0) {
    move_contents(node, results);
  } else if (is_arithmetic(node)) {
    compute_contents(node, first);
  } else if (node.is("ReduceProd") || node.is("ReduceSum") || node.is("ReduceMin") ||
             node.is("ReduceMax")) {
    reduce_contents(node, first);
  }
  for (Fact& result : results) {
    materialize(result);
    if (!is_whole_type(result.type)) continue;
    result.range = infer_range(node, result);
    if (result.type == DataType::Bool && result.range.low != result.range.high)
      result.range = {0, 1};
  }
}

}  // namespace onnx_rewrite::shape
