#pragma once

#include <map>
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
  void bind(Pattern& pattern);
  /// Also turns the names of types and of definitions into what they stand for.
  void check_names(Expression& expression);

  /// What follows the word `define`.
  void parse_definition();

  /// The file's format. From 2 on, a pattern's attribute cannot be captured under a type's name.
  int64_t format = 1;
  /// By the name that the file gives them.
  std::map<std::string, External> externals;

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
  std::map<std::string, std::shared_ptr<const Definition>> definitions_;
};

}  // namespace onnx_rewrite::rules
