// A recursive-descent parser for the statements and patterns of a rule file. Named patterns and
// operator sets are expanded where they are used.

#include "rules/parser.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>

#include "schema/traits.h"
#include "support/error.h"

namespace onnx_rewrite::rules {
namespace {

constexpr int64_t kNewestFormat = 2;
constexpr int kDefaultExampleOpset = 17;
/// Definitions that use each other twice would otherwise double the size with each line.
constexpr size_t kMaxPatternSize = 500;

size_t size_of(const Pattern& pattern) {
  size_t size = 1;
  for (const Pattern& operand : pattern.operands) size += size_of(operand);
  return size;
}

void check_root(const Pattern& pattern) {
  if (pattern.kind == Pattern::Kind::Choice) {
    for (const Pattern& alternative : pattern.operands) check_root(alternative);
  } else if (pattern.kind != Pattern::Kind::Operator) {
    fail_at(pattern.location, "a rule's pattern must start with an operator");
  }
}

std::string first_sentence(const std::string& comment) {
  const size_t stop = comment.find(". ");
  return comment.substr(0, stop == std::string::npos ? stop : stop + 1);
}

/// A limit names only what it is about.
void allow_the_rest(Pattern& pattern) {
  pattern.allows_other_attributes = true;
  pattern.allows_other_operands = true;
  for (Pattern& operand : pattern.operands) allow_the_rest(operand);
}

}  // namespace

void RuleParser::parse_format(std::string_view kind_of_file) {
  if (!tokens_.accept("format")) {
    tokens_.expected(
        fmt::format("\"format {}\" at the start of a {} file", kNewestFormat, kind_of_file));
  }
  const Location location = tokens_.peek().location;
  const int64_t format = expressions_.format = tokens_.expect_integer();
  if (format < 1 || format > kNewestFormat) {
    fail_at(location,
            fmt::format("this release reads formats 1 to {}, not {}", kNewestFormat, format));
  }
}

bool RuleParser::parse_statement(std::vector<Rule>& rules) {
  expressions_.forget_names();
  if (tokens_.accept("operators")) {
    if (!tokens_.peek().is_capitalised()) tokens_.expected("a capitalised name");
    const std::string name = tokens_.expect_name("a name");
    tokens_.expect("=");
    operator_sets_[name] = parse_operator_names();
  } else if (tokens_.accept("pattern")) {
    const std::string name = tokens_.expect_name("a name");
    tokens_.expect("=");
    definitions_[name] = parse_pattern();
  } else if (tokens_.accept("define")) {
    expressions_.parse_definition();
  } else if (tokens_.accept("external")) {
    parse_external();
  } else if (tokens_.at("rule") || tokens_.at("late") || tokens_.at("exact") ||
             tokens_.at("inexact")) {
    rules.push_back(parse_rule());
  } else {
    return false;
  }
  return true;
}

External RuleParser::parse_quoted_operator() {
  const Token& quoted = tokens_.peek();
  if (quoted.kind != Token::Kind::Text || quoted.text.ends_with(R"(:")") ||
      quoted.text.size() == 2) {
    tokens_.expected(R"("DOMAIN::OPERATOR" or "OPERATOR", in quotes)");
  }
  const std::string_view text = quoted.text.substr(1, quoted.text.size() - 2);
  tokens_.next();
  const size_t cut = text.find("::");
  if (cut == std::string_view::npos) return {"", std::string(text)};
  return {std::string(text.starts_with("ai.onnx::") ? "" : text.substr(0, cut)),
          std::string(text.substr(cut + 2))};
}

void RuleParser::parse_external() {
  if (!tokens_.peek().is_capitalised()) tokens_.expected("a capitalised name");
  const std::string name = tokens_.expect_name("a name");
  External external = tokens_.accept("=") ? parse_quoted_operator() : External{"", name};
  if (tokens_.accept("version")) {
    const Location location = tokens_.peek().location;
    const int64_t version = tokens_.expect_integer();
    if (version < 1 || !std::in_range<int>(version))
      fail_at(location, "expected a version of at least 1");
    external.version = static_cast<int>(version);
  }
  expressions_.externals[name] = std::move(external);
}

Strings RuleParser::operators_named(const std::string& name) const {
  if (operator_sets_.contains(name)) return operator_sets_.at(name);
  if (expressions_.externals.contains(name)) return {expressions_.externals.at(name).full_name()};
  const auto members = schema::operators_with(schema::traits_named(name));
  return members.empty() ? Strings{name} : Strings(members.begin(), members.end());
}

Rule RuleParser::parse_limit() {
  expressions_.forget_names();
  Rule limit = {.location = tokens_.peek().location, .pattern = parse_pattern()};
  check_root(limit.pattern);
  allow_the_rest(limit.pattern);
  expressions_.bind(limit.pattern);
  while (tokens_.at("if") || tokens_.at("let") || tokens_.at("unless")) {
    if (tokens_.accept("unless")) {
      limit.steps.push_back({.value = parse_checked_expression(), .is_negated = true});
    } else {
      limit.steps.push_back(parse_step());
    }
  }
  return limit;
}

Rule RuleParser::parse_rule() {
  Rule rule = {.description = first_sentence(tokens_.peek().comment)};
  rule.is_late = tokens_.accept("late");
  if (tokens_.accept("exact")) {
    rule.exactness = Exactness::Exact;
  } else if (tokens_.accept("inexact")) {
    rule.exactness = Exactness::Inexact;
  }
  tokens_.expect("rule");
  rule.location = tokens_.peek().location;
  rule.name = tokens_.expect_name("the rule's name");
  tokens_.expect(":");

  rule.pattern = parse_pattern();
  check_root(rule.pattern);
  expressions_.bind(rule.pattern);
  while (!tokens_.accept("=>")) rule.steps.push_back(parse_step());
  rule.replacement = parse_checked_expression();
  while (tokens_.at("fires") || tokens_.at("stays")) rule.examples.push_back(parse_example());
  return rule;
}

Expression RuleParser::parse_checked_expression() {
  Expression expression = expressions_.parse();
  expressions_.check_names(expression);
  return expression;
}

Clause RuleParser::parse_step() {
  Clause step;
  if (tokens_.accept("let")) {
    step.name = tokens_.expect_name("a name");
    tokens_.expect("=");
  } else if (!tokens_.accept("if")) {
    tokens_.expected(R"("if", "let" or "=>")");
  }
  const char* start = std::to_address(tokens_.peek().text.begin());
  step.value = parse_checked_expression();
  step.reason = "not proven: " + std::string(start, std::to_address(tokens_.previous().text.end()));
  if (!step.name.empty()) expressions_.bind(step.name);
  return step;
}

Example RuleParser::parse_example() {
  Example example = {tokens_.peek().location, tokens_.next().text == "fires", kDefaultExampleOpset};
  if (tokens_.peek().kind == Token::Kind::Text) tokens_.next();
  if (tokens_.accept("opset")) example.opset = static_cast<int>(tokens_.expect_integer());
  expressions_.forget_names();
  tokens_.expect("(");
  tokens_.expect_items(")", [&] { example.inputs.push_back(parse_example_input()); });
  tokens_.expect(":");
  example.graph = parse_checked_expression();
  if (!example.fires) return example;
  tokens_.expect("=>");
  if (tokens_.accept("nothing")) return example;
  while (example.result.empty() || tokens_.accept(",")) {
    example.result.push_back(operators_named(tokens_.expect_name("an operator")).front());
  }
  return example;
}

ExampleInput RuleParser::parse_example_input() {
  ExampleInput input = {.is_constant = tokens_.accept("const")};
  const auto element = data_type_named(tokens_.peek().text);
  if (!element) tokens_.expected("an element type");
  tokens_.next();
  input.type = {TypeKind::Tensor, *element, std::vector<Axis>()};
  if (tokens_.accept("[")) {
    tokens_.expect_items("]", [&] {
      const bool is_static = input.is_constant || tokens_.peek().kind == Token::Kind::Number;
      input.type.shape->push_back(is_static ? Axis{tokens_.expect_integer()}
                                            : Axis{.name = tokens_.expect_name("a size")});
    });
  }
  input.name = tokens_.expect_name("the input's name");
  if (input.is_constant && tokens_.accept("=")) input.values = parse_checked_expression();
  expressions_.bind(input.name);
  return input;
}

Strings RuleParser::parse_operator_names() {
  Strings names;
  while (names.empty() || tokens_.accept("|")) {
    if (!tokens_.peek().is_capitalised()) tokens_.expected("an operator");
    const std::string name = tokens_.expect_name("an operator");
    for (const std::string& member : operators_named(name)) {
      if (std::ranges::count(names, member) == 0) names.push_back(member);
    }
  }
  return names;
}

Pattern RuleParser::parse_pattern() {
  const Tokens::Nesting nesting(tokens_);
  const Location location = tokens_.peek().location;
  std::string name;
  if (tokens_.at_label()) {
    name = tokens_.expect_name("a name");
    tokens_.next();
  }
  Pattern pattern = parse_unnamed_pattern();
  pattern.location = location;
  if (!name.empty() && !pattern.name.empty()) {
    pattern = {.kind = Pattern::Kind::Choice, .location = location, .operands = {pattern}};
  }
  if (!name.empty()) pattern.name = name;
  if (size_of(pattern) > kMaxPatternSize) fail_at(location, "this pattern is too large");
  return pattern;
}

Pattern RuleParser::parse_unnamed_pattern() {
  if (tokens_.accept("@")) {
    const auto found = definitions_.find(std::string(tokens_.peek().text));
    if (found == definitions_.end()) tokens_.expected("the name of a pattern defined above");
    tokens_.next();
    return found->second;
  }
  Pattern pattern;
  if (tokens_.accept("(")) {
    pattern.kind = Pattern::Kind::Choice;
    while (pattern.operands.empty() || tokens_.accept("or"))
      pattern.operands.push_back(parse_pattern());
    tokens_.expect(")");
    return pattern;
  }
  pattern.is_approximate = tokens_.accept("~");
  if (pattern.is_approximate || tokens_.at("-") || tokens_.peek().kind == Token::Kind::Number) {
    pattern.kind = Pattern::Kind::Literal;
    pattern.literal = tokens_.accept("-") ? -tokens_.expect_number() : tokens_.expect_number();
    return pattern;
  }
  pattern.is_shared = tokens_.accept("shared");
  if (pattern.is_shared || tokens_.peek().is_capitalised()) {
    parse_operator_pattern(pattern);
    return pattern;
  }
  pattern.must_be_constant = tokens_.accept("const");
  pattern.name = tokens_.expect_name("a pattern");
  if (pattern.name == "_") pattern.name.clear();
  pattern.is_optional = tokens_.accept("?");
  pattern.is_variadic = !pattern.is_optional && tokens_.accept("...");
  return pattern;
}

void RuleParser::parse_operator_pattern(Pattern& pattern) {
  pattern.kind = Pattern::Kind::Operator;
  pattern.op_types = parse_operator_names();
  for (const auto& [name, external] : expressions_.externals) {
    if (std::ranges::count(pattern.op_types, external.full_name()) > 0)
      pattern.externals.push_back(external);
  }
  if (tokens_.accept("<")) {
    tokens_.expect_items(">", [&] {
      if (tokens_.accept("...")) {
        pattern.allows_other_attributes = true;
      } else {
        pattern.attributes.push_back(expressions_.parse_attribute());
      }
    });
  }
  tokens_.expect("(");
  tokens_.expect_items(")", [&] { pattern.operands.push_back(parse_pattern()); });
  if (tokens_.accept(".")) pattern.output = static_cast<size_t>(tokens_.expect_integer());
}

std::string read_text_file(const std::filesystem::path& path, std::string_view kind_of_file) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream || std::filesystem::is_directory(path)) {
    const int code = stream ? EISDIR : errno;
    throw FileError(path, code,
                    fmt::format("{}: cannot read this {} file", path.string(), kind_of_file));
  }
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::vector<Rule> parse_rules(std::string_view text, const std::string& file) {
  Tokens tokens(text, file);
  RuleParser parser(tokens);
  parser.parse_format("rule");
  std::vector<Rule> rules;
  while (tokens.peek().kind != Token::Kind::End) {
    if (!parser.parse_statement(rules))
      tokens.expected(R"("rule", "pattern", "define", "operators" or "external")");
  }
  return rules;
}

}  // namespace onnx_rewrite::rules
