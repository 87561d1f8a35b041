#include <algorithm>

#include "ir/error.h"
#include "ops/kernel.h"
#include "rules/rule.h"
#include "schema/schema.h"
#include "shape/parameters.h"

namespace onnx_rewrite::rules {
namespace {

/// Whether the operator exists in any opset, with the attribute if one is named.
bool exists(const std::string& op_type, const std::string& attribute = {}) {
  for (int opset = schema::newest_opset(); opset > 0; --opset) {
    const schema::Operator* known = schema::find_operator(op_type, opset);
    if (known == nullptr) continue;
    const auto moved = shape::moved_attributes(op_type, opset);
    if (attribute.empty() || std::ranges::count(known->attribute_names, attribute) > 0 ||
        std::ranges::count(moved, attribute, &shape::MovedAttribute::name) > 0) {
      return true;
    }
  }
  return false;
}

void check_operators(const Strings& op_types, const std::vector<NamedExpression>& attributes,
                     const Location& location) {
  for (const std::string& op_type : op_types) expect_standard_operator(op_type, location);
  for (const NamedExpression& attribute : attributes) {
    const auto has_it = [&](const std::string& op_type) { return exists(op_type, attribute.name); };
    if (std::ranges::none_of(op_types, has_it)) {
      fail_at(attribute.value.location,
              fmt::format("{} has no attribute \"{}\"", op_types.front(), attribute.name));
    }
  }
}

void check(const Pattern& pattern) {
  const bool is_any = pattern.allows_other_operands && pattern.attributes.empty() &&
                      pattern.op_types == Strings{std::string(kAnyOperator)};
  Strings standard = pattern.op_types;
  for (const External& external : pattern.externals) std::erase(standard, external.full_name());
  // An external operator may have any attribute.
  const std::vector<NamedExpression> none;
  if (!is_any)
    check_operators(standard, pattern.externals.empty() ? pattern.attributes : none,
                    pattern.location);
  for (const Pattern& operand : pattern.operands) check(operand);
}

void check(const Expression& expression) {
  if (expression.definition) check(expression.definition->body);
  if (expression.kind == Expression::Kind::Operator && !expression.external) {
    check_operators({expression.text}, expression.attributes, expression.location);
  }
  for (const Expression& operand : expression.operands) check(operand);
}

bool has_kernel(const External& external) {
  return std::ranges::any_of(ops::all_kernels(), [&](const ops::OpDef& kernel) {
    return kernel.op_type == external.op_type && kernel.domain == external.domain;
  });
}

bool can_run(const Pattern& pattern) {
  return std::ranges::all_of(pattern.externals, has_kernel) &&
         std::ranges::all_of(pattern.operands, [](const Pattern& inner) { return can_run(inner); });
}

bool can_run(const Expression& expression) {
  return (!expression.external || has_kernel(*expression.external)) &&
         (!expression.definition || can_run(expression.definition->body)) &&
         std::ranges::all_of(expression.operands,
                             [](const Expression& inner) { return can_run(inner); });
}

}  // namespace

void expect_standard_operator(const std::string& op_type, const Location& location) {
  if (!exists(op_type)) fail_at(location, fmt::format("ONNX has no operator \"{}\"", op_type));
}

bool is_verifiable(const Rule& rule) {
  return can_run(rule.pattern) && can_run(rule.replacement) &&
         std::ranges::all_of(rule.steps,
                             [](const Clause& clause) { return can_run(clause.value); });
}

void check_against_standard(const Rule& rule) {
  check(rule.pattern);
  for (const Clause& step : rule.steps) check(step.value);
  check(rule.replacement);
  for (const Example& example : rule.examples) check(example.graph);
}

}  // namespace onnx_rewrite::rules
