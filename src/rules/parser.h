#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rules/expression_parser.h"

namespace onnx_rewrite::rules {

/// The statements of a rule file, which a target file may hold too.
class RuleParser {
 public:
  explicit RuleParser(Tokens& tokens) : tokens_(tokens), expressions_(tokens) {}

  void parse_format(std::string_view kind_of_file);
  /// A rule, which is added to `rules`, or a definition. False if neither comes next.
  bool parse_statement(std::vector<Rule>& rules);
  /// A pattern and conditions without a replacement, for `matches`. The pattern allows attributes
  /// and trailing operands that it does not mention.
  Rule parse_limit();
  /// `Add | Sub`, with defined sets spelled out.
  Strings parse_operator_names();
  /// `"DOMAIN::OPERATOR"` or `"OPERATOR"`
  External parse_quoted_operator();
  /// What the file has declared so far, by the names that it gives them.
  const std::map<std::string, External>& externals() const { return expressions_.externals; }

 private:
  void parse_external();
  /// What an operator's name or a set's stands for.
  Strings operators_named(const std::string& name) const;
  Rule parse_rule();
  Expression parse_checked_expression();
  Clause parse_step();
  Example parse_example();
  ExampleInput parse_example_input();
  Pattern parse_pattern();
  Pattern parse_unnamed_pattern();
  void parse_operator_pattern(Pattern& pattern);

  Tokens& tokens_;
  ExpressionParser expressions_;
  std::map<std::string, Strings> operator_sets_;
  std::map<std::string, Pattern> definitions_;
};

}  // namespace onnx_rewrite::rules
