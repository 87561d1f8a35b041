// Arithmetic on symbolic elements, as integers and floats really do it.

#include "shape/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

namespace onnx_rewrite::shape {
namespace {

using Result = std::optional<Number>;
using Operands = std::span<const Number>;

/// Whole numbers below this are exact in float32, and a floored quotient of two is right.
constexpr double kExactFloats = 1 << 24;
/// We follow floats only where they stay exact for all axes up to this size.
constexpr double kAxisSizeInFloats = 1 << 16;

double magnitude(const Dim& dim);

double magnitude(const Atom& atom) {
  const double bound = std::max(std::abs(static_cast<double>(atom.bounds.low)),
                                std::abs(static_cast<double>(atom.bounds.high)));
  if (atom.kind == Atom::Kind::UnknownElement) return bound;
  if (atom.is_symbol()) return std::min(bound, kAxisSizeInFloats);
  double largest = 0;
  for (const Dim& operand : atom.operands) largest = std::max(largest, magnitude(operand));
  return std::min(bound, largest);
}

double magnitude(const Dim& dim) {
  double total = std::abs(static_cast<double>(dim.offset()));
  for (const Term& term : dim.terms()) {
    double part = std::abs(static_cast<double>(term.coefficient));
    for (const AtomPtr& factor : term.factors) part *= magnitude(*factor);
    total += part;
  }
  return total;
}

/// Sizes are taken to fit the 32-bit integers that a model casts them to; other data may wrap.
bool fits(const Number& number, DataType type) {
  const Dim& value = number.numerator;
  const auto is_data = [](const Atom& atom) { return atom.kind == Atom::Kind::UnknownElement; };
  if (type == DataType::Float || type == DataType::Double) {
    return magnitude(value) < kExactFloats &&
           static_cast<double>(number.denominator) < kExactFloats;
  }
  if (type == DataType::Bool) return true;
  if (type != DataType::Int64 && type != DataType::Int32) return false;
  const double limit = std::ldexp(1.0, bits_of(type) - 1);
  if (value.is_constant() && type == DataType::Int64) return true;
  if (value.as_atom() != nullptr && type == DataType::Int64) return true;
  if (mentions(value, is_data)) return magnitude(value) < limit;
  return magnitude(substitute(value, [](const Atom&) { return Dim(1); })) < limit / 2;
}

Number fraction(const Dim& numerator, int64_t denominator) {
  int64_t common = std::gcd(denominator, numerator.offset() % denominator);
  for (const Term& term : numerator.terms())
    common = std::gcd(common, term.coefficient % denominator);
  const int64_t rest = denominator / common;
  return {floor_div(numerator, common), rest, !std::has_single_bit(static_cast<uint64_t>(rest))};
}

/// The numerators of both over the product of their denominators.
std::pair<Dim, Dim> aligned(const Number& a, const Number& b) {
  return {a.numerator * b.denominator, b.numerator * a.denominator};
}

Result truth(bool proven_true, bool proven_false) {
  if (proven_true == proven_false) return std::nullopt;
  return Number{proven_true ? 1 : 0};
}

Result less_or_equal(const Number& a, const Number& b) {
  const auto [left, right] = aligned(a, b);
  return truth(provably_le(left, right), provably_le(right + 1, left));
}

Result logical_not(const Result& operand) {
  return operand ? Result(Number{1 - operand->numerator}) : std::nullopt;
}

Result equal(const Number& a, const Number& b) {
  const auto [left, right] = aligned(a, b);
  return truth(left == right, provably_different(left, right));
}

Number negated(const Number& number) {
  return {-number.numerator, number.denominator};
}

Number sum(const Number& a, const Number& b) {
  const auto [left, right] = aligned(a, b);
  return fraction(left + right, a.denominator * b.denominator);
}

Number extremum(const Number& a, const Number& b, bool least) {
  const auto [left, right] = aligned(a, b);
  return fraction(least ? min(left, right) : max(left, right), a.denominator * b.denominator);
}

Result extremum_of(Operands operands, bool least) {
  Number result = operands[0];
  for (const Number& operand : operands.subspan(1)) result = extremum(result, operand, least);
  return result;
}

/// Division that rounds toward zero, as that of integers and a cast to them do.
Result truncated(const Dim& dividend, const Dim& divisor) {
  if (provably_le(divisor, -1)) return truncated(-dividend, -divisor);
  if (!provably_le(0, divisor) || divisor == 0) return std::nullopt;
  if (const auto exact = exact_quotient(dividend, divisor)) return Number{*exact};
  if (provably_le(0, dividend)) return Number{floor_div(dividend, divisor)};
  if (provably_le(dividend, 0)) return Number{-floor_div(-dividend, divisor)};
  return std::nullopt;
}

Result divide(const Node& /*node*/, DataType type, Operands operands) {
  const auto [top, bottom] = aligned(operands[0], operands[1]);
  if (is_integer(type)) return truncated(top, bottom);
  // Dividing floats by zero is no failure, so here the divisor must be proven positive.
  if (!provably_le(1, bottom)) return std::nullopt;
  if (bottom.is_constant()) return fraction(top, bottom.offset());
  const auto exact = exact_quotient(top, bottom);
  return exact ? Result(Number{*exact}) : std::nullopt;
}

Result modulo(const Node& node, DataType type, Operands operands) {
  const Dim& dividend = operands[0].numerator;
  const Dim& divisor = operands[1].numerator;
  const bool signs_matter = node.get<int64_t>("fmod", 0) != 0 && !provably_le(0, dividend);
  if (!is_integer(type) || signs_matter || !provably_le(1, divisor)) return std::nullopt;
  return Number{dividend - divisor * floor_div(dividend, divisor)};
}

Result cast_number(const Node& node, DataType type, Operands operands) {
  const Number& number = operands[0];
  if (type == DataType::Bool) return logical_not(equal(number, {0}));
  if (is_integer(type)) return truncated(number.numerator, number.denominator);
  if (number.rounded && type != fact_of(node.input(0)).type) return std::nullopt;
  return number;
}

Result clip(const Node& node, DataType /*type*/, Operands operands) {
  if (node.opset < 11) return std::nullopt;
  Number result = operands[0];
  if (node.input(1) != nullptr) result = extremum(result, operands[1], false);
  if (node.input(2) != nullptr) result = extremum(result, operands.back(), true);
  return result;
}

struct Operation {
  size_t least_operands;
  Result (*apply)(const Node&, DataType, Operands);
  /// Only rounding to a whole number is certain for a quotient that has been rounded.
  bool takes_rounded = false;
};

template <auto kFunction>
constexpr Operation of_operands(size_t count, bool takes_rounded = false) {
  return {count, [](const Node&, DataType, Operands all) -> Result { return kFunction(all); },
          takes_rounded};
}

const std::unordered_map<std::string_view, Operation>& operations() {
  static const std::unordered_map<std::string_view, Operation> kOperations = {
      {"Add", of_operands<[](Operands x) { return sum(x[0], x[1]); }>(2)},
      {"Sub", of_operands<[](Operands x) { return sum(x[0], negated(x[1])); }>(2)},
      {"Neg", of_operands<[](Operands x) { return negated(x[0]); }>(1)},
      {"Abs", of_operands<[](Operands x) { return extremum(x[0], negated(x[0]), false); }>(1)},
      {"Relu", of_operands<[](Operands x) { return extremum(x[0], {0}, false); }>(1)},
      {"Mul", of_operands<[](Operands x) {
         return fraction(x[0].numerator * x[1].numerator, x[0].denominator * x[1].denominator);
       }>(2)},
      {"Div", {2, divide}},
      {"Mod", {2, modulo}},
      {"Min", of_operands<[](Operands x) { return extremum_of(x, true); }>(1)},
      {"Max", of_operands<[](Operands x) { return extremum_of(x, false); }>(1)},
      {"Clip", {1, clip}},
      {"Floor",
       of_operands<[](Operands x) { return Number{floor_div(x[0].numerator, x[0].denominator)}; }>(
           1, true)},
      {"Ceil",
       of_operands<[](Operands x) { return Number{ceil_div(x[0].numerator, x[0].denominator)}; }>(
           1, true)},
      {"Cast", {1, cast_number, true}},
      {"CastLike", {1, cast_number, true}},
      {"Equal", of_operands<[](Operands x) { return equal(x[0], x[1]); }>(2)},
      {"LessOrEqual", of_operands<[](Operands x) { return less_or_equal(x[0], x[1]); }>(2)},
      {"GreaterOrEqual", of_operands<[](Operands x) { return less_or_equal(x[1], x[0]); }>(2)},
      {"Greater",
       of_operands<[](Operands x) { return logical_not(less_or_equal(x[0], x[1])); }>(2)},
      {"Less", of_operands<[](Operands x) { return logical_not(less_or_equal(x[1], x[0])); }>(2)},
      {"Not", of_operands<[](Operands x) { return logical_not(x[0]); }>(1)},
      {"And", of_operands<[](Operands x) { return extremum_of(x, true); }>(2)},
      {"Or", of_operands<[](Operands x) { return extremum_of(x, false); }>(2)},
      {"Where", of_operands<[](Operands x) -> Result {
         if (!x[0].numerator.is_constant()) return std::nullopt;
         return x[0].numerator == 0 ? x[2] : x[1];
       }>(3)},
  };
  return kOperations;
}

}  // namespace

bool is_arithmetic(const Node& node) {
  return node.opset >= 7 && operations().contains(node.op_type);
}

std::optional<Number> apply(const Node& node, DataType result_type, Operands operands) {
  const Operation& operation = operations().at(node.op_type);
  if (operands.size() < operation.least_operands) return std::nullopt;
  if (!operation.takes_rounded && std::ranges::any_of(operands, &Number::rounded)) {
    return std::nullopt;
  }
  const Result result = operation.apply(node, result_type, operands);
  return result && fits(*result, result_type) ? result : std::nullopt;
}

}  // namespace onnx_rewrite::shape
