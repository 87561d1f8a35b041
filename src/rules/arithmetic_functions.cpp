// Logic in three values, comparisons, and arithmetic on numbers and on lists of them.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/dim_equality.h"
#include "ir/error.h"
#include "rules/functions.h"

namespace onnx_rewrite::rules {
namespace {

using Binary = Item (*)(const Item&, const Item&);

Item decide(bool proven_true, bool proven_false) {
  return proven_true == proven_false ? Item(Unknown()) : Item(proven_true);
}

Item negation(const Item& item) {
  if (item.as<bool>() == nullptr && !item.is_unknown()) fail("expected a condition");
  return item.is_unknown() ? item : Item(!item.is_true());
}

Item conjunction(const Item& a, const Item& b) {
  return decide(a.is_true() && b.is_true(), negation(a).is_true() || negation(b).is_true());
}

/// Pairs up two lists, or a list with a number. Nothing if neither is a list.
std::optional<Item> pairwise(const Item& a, const Item& b, Binary operation) {
  const auto* left = a.as<Items>();
  const auto* right = b.as<Items>();
  if (left == nullptr && right == nullptr) return std::nullopt;
  if (left != nullptr && right != nullptr && left->size() != right->size()) return Unknown();
  // A tensor here stands for a list whose contents we don't know.
  if (a.as<Value*>() != nullptr || b.as<Value*>() != nullptr) return Unknown();
  Items results;
  for (size_t index = 0; index < (left != nullptr ? left : right)->size(); ++index) {
    results.push_back(
        operation(left != nullptr ? (*left)[index] : a, right != nullptr ? (*right)[index] : b));
  }
  return results;
}

Item all_true(const Item& results) {
  if (results.is_unknown()) return results;
  Item all = true;
  for (const Item& result : *results.as<Items>()) all = conjunction(all, result);
  return all;
}

void expect_numeric(const Item& item) {
  if (item.as<bool>() != nullptr || item.as<std::string>() != nullptr) fail("expected a number");
}

template <typename Operation>
Item on_reals(const Item& a, const Item& b, const Operation& operation) {
  expect_numeric(a);
  expect_numeric(b);
  const auto left = as_number(a);
  const auto right = as_number(b);
  return left && right ? Item(operation(*left, *right)) : Item(Unknown());
}

bool both_whole(const Item& a, const Item& b) {
  return a.as<Dim>() != nullptr && b.as<Dim>() != nullptr;
}

Item less_or_equal(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, less_or_equal)) return all_true(*results);
  if (!both_whole(a, b)) return on_reals(a, b, std::less_equal<>());
  const Dim& left = *a.as<Dim>();
  const Dim& right = *b.as<Dim>();
  return decide(provably_le(left, right),
                provably_le(right, left) && provably_different(left, right));
}

Item less(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, less)) return all_true(*results);
  return both_whole(a, b) ? negation(less_or_equal(b, a)) : on_reals(a, b, std::less<>());
}

template <typename Operation>
Item ring_operation(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, ring_operation<Operation>)) return *results;
  if (!both_whole(a, b)) return on_reals(a, b, Operation());
  return Operation()(*a.as<Dim>(), *b.as<Dim>());
}

Item quotient(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, quotient)) return *results;
  if (!both_whole(a, b)) return on_reals(a, b, std::divides<>());
  if (!provably_le(1, *b.as<Dim>())) return Unknown();
  return floor_div(*a.as<Dim>(), *b.as<Dim>());
}

Item modulo(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, modulo)) return *results;
  if (!both_whole(a, b) || !provably_le(1, *b.as<Dim>())) return Unknown();
  return *a.as<Dim>() - *b.as<Dim>() * floor_div(*a.as<Dim>(), *b.as<Dim>());
}

template <Binary kOperation>
Item forward(Arguments arguments, const Node& /*root*/) {
  return kOperation(arguments[0], arguments[1]);
}

template <Binary kOperation>
Item backward(Arguments arguments, const Node& /*root*/) {
  return kOperation(arguments[1], arguments[0]);
}

Item disjunction(const Item& a, const Item& b) {
  return negation(conjunction(negation(a), negation(b)));
}

Item unequal(const Item& a, const Item& b) {
  return negation(equal(a, b));
}

Item otherwise(const Item& a, const Item& b) {
  return a.is_none() ? b : a;
}

Item near(const Item& a, const Item& b) {
  return on_reals(a, b, [](double x, double y) { return std::abs(x - y) <= 1e-6 * std::abs(y); });
}

Item larger(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, larger)) return *results;
  if (both_whole(a, b)) return max(*a.as<Dim>(), *b.as<Dim>());
  return on_reals(a, b, [](double x, double y) { return std::max(x, y); });
}

Item smaller(const Item& a, const Item& b) {
  if (const auto results = pairwise(a, b, smaller)) return *results;
  if (both_whole(a, b)) return min(*a.as<Dim>(), *b.as<Dim>());
  return on_reals(a, b, [](double x, double y) { return std::min(x, y); });
}

Item power(const Item& a, const Item& b) {
  return on_reals(a, b, [](double x, double y) { return std::pow(x, y); });
}

Item choose(Arguments arguments, const Node& /*root*/) {
  if (negation(arguments[0]).is_unknown()) return Unknown();
  return arguments[arguments[0].is_true() ? 1 : 2];
}

constexpr auto kArithmetic = std::to_array<BuiltinFunction>({
    {"and", 2, forward<conjunction>, true},
    {"or", 2, forward<disjunction>, true},
    {"not", 1, [](Arguments arguments, const Node&) { return negation(arguments[0]); }},
    {"==", 2, forward<equal>, true},
    {"!=", 2, forward<unequal>, true},
    {"<=", 2, forward<less_or_equal>},
    {">=", 2, backward<less_or_equal>},
    {"<", 2, forward<less>},
    {">", 2, backward<less>},
    {"+", 2, forward<ring_operation<std::plus<>>>},
    {"-", 2, forward<ring_operation<std::minus<>>>},
    {"*", 2, forward<ring_operation<std::multiplies<>>>},
    {"/", 2, forward<quotient>},
    {"%", 2, forward<modulo>},
    {"near", 2, forward<near>},
    {"max", 2, forward<larger>},
    {"min", 2, forward<smaller>},
    {"power", 2, forward<power>},
    {"otherwise", 2, forward<otherwise>, true},
    {"choose", 3, choose, true},
});

}  // namespace

Item equal(const Item& a, const Item& b) {
  if (a.is_unknown() || b.is_unknown()) return Unknown();
  if (a.is_none() || b.is_none()) return a.is_none() && b.is_none();
  if (a.as<Items>() != nullptr && b.as<Items>() != nullptr &&
      a.as<Items>()->size() != b.as<Items>()->size()) {
    return false;
  }
  if (const auto results = pairwise(a, b, equal)) return all_true(*results);
  if (both_whole(a, b)) {
    return decide(provably_equal(*a.as<Dim>(), *b.as<Dim>()),
                  provably_different(*a.as<Dim>(), *b.as<Dim>()));
  }
  if (a.index() == b.index()) {
    if (const auto* text = a.as<std::string>()) return *text == *b.as<std::string>();
    if (const auto* truth = a.as<bool>()) return *truth == *b.as<bool>();
    if (const auto* value = a.as<Value*>(); value != nullptr && *value == *b.as<Value*>())
      return true;
  }
  return on_reals(a, b, std::equal_to<>());
}

std::span<const BuiltinFunction> arithmetic_functions() {
  return kArithmetic;
}

const BuiltinFunction* find_function(std::string_view name) {
  for (const auto family : {arithmetic_functions(), list_functions(), tensor_functions()}) {
    const auto found = std::ranges::find(family, name, &BuiltinFunction::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace onnx_rewrite::rules
