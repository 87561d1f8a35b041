#pragma once

#include <set>
#include <string>

#include "rules/tokens.h"

namespace onnx_rewrite::rules {

/// Parses expressions, and checks their names against those that one rule or example has bound.
class ExpressionParser {
 public:
  explicit ExpressionParser(Tokens& tokens) : tokens_(tokens) {}

  Expression parse();
  /// `name = value`, where the value holds no comparison, since `>` ends the list.
  NamedExpression parse_attribute();

  void forget_names();
  void bind(const std::string& name) { bound_.insert(name); }
  /// Binds what the pattern captures.
  void bind(const Pattern& pattern);
  void check_names(const Expression& expression);

 private:
  Expression parse_infix(size_t level);
  Expression parse_postfix();
  Expression parse_primary();
  void parse_call(Expression& call, bool is_operator);
  void parse_operands(Expression& expression, std::string_view closer);

  Tokens& tokens_;
  std::set<std::string> bound_;
  /// The bound names that stand for nodes.
  std::set<std::string> nodes_;
};

}  // namespace onnx_rewrite::rules
