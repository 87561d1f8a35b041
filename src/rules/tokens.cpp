#include "rules/tokens.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "ir/error.h"

namespace onnx_rewrite::rules {
namespace {

constexpr int kMaxNesting = 400;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
// Longest first.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"...", "=>", "==", "!=", "<=", ">=", "(", ")", "[", "]", "<", ">", ",",
     ":",   "=",  "|",  "?",  "~",  "@",  "+", "-", "*", "/", "%", "."});
constexpr auto kKeywords =
    std::to_array<std::string_view>({"and", "const", "fires", "format", "if", "late", "let", "not",
                                     "operators", "or", "pattern", "rule", "shared", "stays"});

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

size_t length_of_number(std::string_view rest) {
  double ignored = 0;
  const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), ignored).ptr;
  const auto length = static_cast<size_t>(end - rest.data());
  return rest[length - 1] == '.' ? length - 1 : length;
}

Token scan(std::string_view rest, const Location& location) {
  if (is_digit(rest[0]))
    return {Token::Kind::Number, rest.substr(0, length_of_number(rest)), location};
  if (is_word_character(rest[0])) {
    const auto length = std::ranges::find_if_not(rest, is_word_character) - rest.begin();
    return {Token::Kind::Word, rest.substr(0, static_cast<size_t>(length)), location};
  }
  if (rest[0] == '"') {
    const size_t end = rest.find('"', 1);
    if (end == std::string_view::npos) fail_at(location, "this text has no closing quote");
    return {Token::Kind::Text, rest.substr(0, end + 1), location};
  }
  for (const std::string_view symbol : kSymbols) {
    if (rest.starts_with(symbol))
      return {Token::Kind::Symbol, rest.substr(0, symbol.size()), location};
  }
  const auto byte = static_cast<unsigned char>(rest[0]);
  if (byte > ' ' && byte < 0x7f) fail_at(location, fmt::format("unexpected \"{}\"", rest[0]));
  fail_at(location, fmt::format("unexpected byte 0x{:02x}; outside comments and quotes, rules are "
                                "plain ASCII, saved as UTF-8",
                                byte));
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace

void fail_at(const Location& location, std::string_view message) {
  fail("{}:{}:{}: {}", *location.file, location.line, location.column, message);
}

void Tokens::Nesting::deepen() {
  if (++tokens_.depth_ > kMaxNesting) fail_at(tokens_.peek().location, "this is nested too deeply");
}

Tokens::Tokens(std::string_view text, const std::string& file) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Location location = {std::make_shared<const std::string>(file), 0, 1};
  std::string comment;
  for (bool is_last = false; !is_last;) {
    const size_t end = text.find_first_of("\r\n");
    const std::string_view line = text.substr(0, end);
    is_last = end == std::string_view::npos;
    if (!is_last) text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    ++location.line;

    std::string_view rest = trimmed(line);
    if (rest.starts_with('#')) {
      comment += (comment.empty() ? "" : " ") + std::string(trimmed(rest.substr(1)));
      continue;
    }
    while (!rest.empty() && !rest.starts_with('#')) {
      location.column = static_cast<int>(rest.data() - line.data()) + 1;
      Token& token = tokens_.emplace_back(scan(rest, location));
      token.comment.swap(comment);
      rest = trimmed(rest.substr(token.text.size()));
    }
    comment.clear();
    location.column = static_cast<int>(line.size()) + 1;
  }
  tokens_.push_back({Token::Kind::End, {}, location});
}

const Token& Tokens::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Tokens::next() {
  const Token& token = peek();
  position_ = std::min(position_ + 1, tokens_.size() - 1);
  return token;
}

bool Tokens::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("\"{}\"", text));
}

std::string Tokens::expect_name(std::string_view what) {
  if (peek().kind != Token::Kind::Word || std::ranges::count(kKeywords, peek().text) > 0) {
    expected(what);
  }
  return std::string(next().text);
}

int64_t Tokens::expect_integer() {
  const std::string_view text = peek().text;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) expected("a whole number");
  next();
  return value;
}

double Tokens::expect_number() {
  const std::string_view text = peek().text;
  double value = 0;
  if (peek().kind != Token::Kind::Number ||
      std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    expected("a number");
  }
  next();
  return value;
}

void Tokens::expect_items(std::string_view closer, const std::function<void()>& parse_item) {
  while (!accept(closer)) {
    parse_item();
    if (!at(closer) && !accept(",")) expected(fmt::format(R"("," or "{}")", closer));
  }
}

void Tokens::expected(std::string_view what) const {
  const std::string found =
      peek().kind == Token::Kind::End ? "the end of the file" : fmt::format("\"{}\"", peek().text);
  fail_at(peek().location, fmt::format("expected {}, but found {}", what, found));
}

}  // namespace onnx_rewrite::rules
