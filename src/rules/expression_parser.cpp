// A recursive-descent parser for the expressions of rules, with a table of precedence levels. A
// second pass resolves names and checks the number of arguments.

#include "rules/expression_parser.h"

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "rules/functions.h"

namespace onnx_rewrite::rules {
namespace {

using Kind = Expression::Kind;

/// Infix operations from the loosest to the tightest; `not` lies between `and` and comparisons.
constexpr std::array<std::array<std::string_view, 6>, 5> kInfix = {
    {{"or"}, {"and"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"}}};
constexpr size_t kComparisonLevel = 2;
constexpr size_t kSumLevel = 3;

/// Definitions that use each other twice would otherwise double the work with each line.
constexpr size_t kMaxDefinitionSize = 2000;

size_t expanded_size(const Expression& expression) {
  size_t size = 1 + (expression.definition ? expression.definition->size : 0);
  for (const Expression& operand : expression.operands) size += expanded_size(operand);
  for (const NamedExpression& attribute : expression.attributes)
    size += expanded_size(attribute.value);
  return size;
}

Expression operation(const Token& token, std::string_view name, Expression first) {
  Expression result = {Kind::Function, token.location, std::string(name)};
  result.operands.push_back(std::move(first));
  return result;
}

}  // namespace

Expression ExpressionParser::parse() {
  if (!tokens_.at_label()) return parse_infix(0);
  Expression binding = {Kind::Binding, tokens_.peek().location};
  binding.text = tokens_.expect_name("a name");
  tokens_.next();
  binding.operands.push_back(parse_infix(0));
  return binding;
}

NamedExpression ExpressionParser::parse_attribute() {
  const std::string name = tokens_.expect_name("an attribute");
  tokens_.expect("=");
  return {name, parse_infix(kSumLevel)};
}

Expression ExpressionParser::parse_infix(size_t level) {
  if (level == kInfix.size()) return parse_postfix();
  Tokens::Nesting nesting(tokens_);
  if (level == kComparisonLevel && tokens_.at("not")) {
    const Token& token = tokens_.next();
    return operation(token, "not", parse_infix(level));
  }
  Expression left = parse_infix(level + 1);
  while (!tokens_.at("") && std::ranges::count(kInfix[level], tokens_.peek().text) > 0) {
    nesting.deepen();
    const Token& token = tokens_.next();
    left = operation(token, token.text, std::move(left));
    left.operands.push_back(parse_infix(level + 1));
  }
  return left;
}

Expression ExpressionParser::parse_postfix() {
  Tokens::Nesting nesting(tokens_);
  if (tokens_.at("-")) {
    const Token& token = tokens_.next();
    Expression negated = operation(token, "*", parse_postfix());
    negated.operands.push_back({.kind = Kind::Integer, .integer = -1});
    return negated;
  }
  Expression result = parse_primary();
  while (tokens_.at("[")) {
    nesting.deepen();
    result = operation(tokens_.next(), "gather", std::move(result));
    result.operands.push_back(parse());
    tokens_.expect("]");
  }
  return result;
}

void ExpressionParser::parse_operands(Expression& expression, std::string_view closer) {
  tokens_.expect_items(closer, [&] {
    expression.operands.push_back(parse());
    expression.operands.back().spread = tokens_.accept("...");
  });
}

Expression ExpressionParser::parse_primary() {
  const Token& token = tokens_.peek();
  Expression result = {.location = token.location};
  if (tokens_.accept("(")) {
    result = parse();
    tokens_.expect(")");
  } else if (tokens_.accept("[")) {
    result.kind = Kind::List;
    parse_operands(result, "]");
  } else if (token.kind == Token::Kind::Text) {
    result.kind = Kind::Text;
    result.text = tokens_.next().text.substr(1, token.text.size() - 2);
  } else if (token.kind != Token::Kind::Number) {
    result.text = tokens_.expect_name("an expression");
    parse_call(result, token.is_capitalised());
  } else if (token.text.find_first_of(".eE") != std::string_view::npos) {
    result.kind = Kind::Real;
    result.real = tokens_.expect_number();
  } else {
    result.kind = Kind::Integer;
    result.integer = tokens_.expect_integer();
  }
  return result;
}

void ExpressionParser::parse_call(Expression& call, bool is_operator) {
  const bool has_attributes = tokens_.at("<") && tokens_.at("=", 2);
  if (!has_attributes && !tokens_.at("(")) return;
  if (is_operator) {
    call.kind = Kind::Operator;
    if (externals.contains(call.text)) {
      call.external = externals[call.text];
      call.text = call.external->full_name();
    }
  } else {
    call.kind = has_attributes || nodes_.contains(call.text) ? Kind::Like : Kind::Function;
  }
  if (tokens_.accept("<")) {
    tokens_.expect_items(">", [&] { call.attributes.push_back(parse_attribute()); });
  }
  tokens_.expect("(");
  parse_operands(call, ")");
}

void ExpressionParser::forget_names() {
  bound_.clear();
  nodes_.clear();
}

void ExpressionParser::bind(Pattern& pattern) {
  if (!pattern.name.empty()) bound_.insert(pattern.name);
  if (!pattern.name.empty() && pattern.kind != Pattern::Kind::Capture) nodes_.insert(pattern.name);
  for (auto& [attribute, value] : pattern.attributes) {
    const bool is_type = format >= 2 && data_type_named(value.text);
    if (value.kind == Kind::Name && !is_type) bound_.insert(value.text);
    check_names(value);
  }
  for (Pattern& operand : pattern.operands) bind(operand);
}

void ExpressionParser::parse_definition() {
  const Token& name = tokens_.peek();
  if (name.is_capitalised()) tokens_.expected("a name that is not capitalised");
  // x[i] is a call of that function.
  if (name.text == "gather") tokens_.expected("another name");
  tokens_.expect_name("a name");
  Definition definition;
  if (tokens_.accept("(")) {
    tokens_.expect_items(
        ")", [&] { bind(definition.parameters.emplace_back(tokens_.expect_name("a name"))); });
  }
  tokens_.expect("=");
  definition.body = parse();
  check_names(definition.body);
  definition.size = expanded_size(definition.body);
  if (definition.size > kMaxDefinitionSize) fail_at(name.location, "this definition is too large");
  definitions_[std::string(name.text)] = std::make_shared<Definition>(std::move(definition));
}

void ExpressionParser::check_names(Expression& expression) {
  for (Expression& operand : expression.operands) check_names(operand);
  for (NamedExpression& attribute : expression.attributes) check_names(attribute.value);
  const std::string& name = expression.text;
  const Location& location = expression.location;
  const auto expect_arity = [&](size_t arity) {
    if (arity == expression.operands.size()) return;
    fail_at(location, fmt::format("\"{}\" takes {} argument{}, not {}", name, arity,
                                  arity == 1 ? "" : "s", expression.operands.size()));
  };
  if (expression.kind == Kind::Binding) bound_.insert(name);
  // The file's own names come first, so that no word of a later release can change its meaning.
  const bool is_free = expression.kind == Kind::Name && !bound_.contains(name);
  if ((is_free || expression.kind == Kind::Function) && definitions_.contains(name)) {
    expression.kind = Kind::Defined;
    expression.definition = definitions_[name];
    expect_arity(expression.definition->parameters.size());
  } else if (const auto type = is_free ? data_type_named(name) : std::nullopt) {
    expression.kind = Kind::Integer;
    expression.integer = static_cast<int64_t>(*type);
  }
  if (expression.kind == Kind::Name && name != "none" && !bound_.contains(name)) {
    fail_at(location, fmt::format(R"("{}" is not bound by the pattern or by a "let")", name));
  }
  if (expression.kind == Kind::Like && !nodes_.contains(name)) {
    fail_at(location, fmt::format("\"{}\" does not name a node of the pattern", name));
  }
  if (expression.kind != Kind::Function) return;
  const BuiltinFunction* function = find_function(name);
  if (function == nullptr) fail_at(location, fmt::format("there is no function \"{}\"", name));
  expect_arity(function->arity);
}

}  // namespace onnx_rewrite::rules
