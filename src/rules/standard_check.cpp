#include <algorithm>

#include "ir/error.h"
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
  if (!is_any) check_operators(pattern.op_types, pattern.attributes, pattern.location);
  for (const Pattern& operand : pattern.operands) check(operand);
}

void check(const Expression& expression) {
  if (expression.kind == Expression::Kind::Operator) {
    check_operators({expression.text}, expression.attributes, expression.location);
  }
  for (const Expression& operand : expression.operands) check(operand);
}

}  // namespace

void expect_standard_operator(const std::string& op_type, const Location& location) {
  if (!exists(op_type)) fail_at(location, fmt::format("ONNX has no operator \"{}\"", op_type));
}

void check_against_standard(const Rule& rule) {
  check(rule.pattern);
  for (const Clause& step : rule.steps) check(step.value);
  check(rule.replacement);
  for (const Example& example : rule.examples) check(example.graph);
}

}  // namespace onnx_rewrite::rules
