#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rules/rule.h"

namespace onnx_rewrite::rules {

struct Token {
  enum class Kind : uint8_t { Word, Number, Text, Symbol, End };

  Kind kind;
  /// Points into the file's text; a Text token includes its quotes.
  std::string_view text;
  Location location;
  /// The comment lines directly above, joined.
  std::string comment = {};

  /// Operators are told from other names by their capital.
  bool is_capitalised() const { return kind == Kind::Word && text[0] >= 'A' && text[0] <= 'Z'; }
};

/// A cursor over the tokens of a rule file.
class Tokens {
 public:
  /// Counts levels of nesting for as long as it lives, so that no file exhausts the stack.
  class Nesting {
   public:
    explicit Nesting(Tokens& tokens) : tokens_(tokens), outer_(tokens.depth_) { deepen(); }
    ~Nesting() { tokens_.depth_ = outer_; }
    void deepen();

   private:
    Tokens& tokens_;
    int outer_;
  };

  Tokens(std::string_view text, const std::string& file);

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  const Token& previous() const { return tokens_[position_ - 1]; }
  bool at(std::string_view text, size_t ahead = 0) const { return peek(ahead).text == text; }
  /// At `name:`.
  bool at_label() const { return peek().kind == Token::Kind::Word && at(":", 1); }
  /// Consumes the token if it is this one.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// A word that is no keyword.
  std::string expect_name(std::string_view what);
  int64_t expect_integer();
  double expect_number();
  /// Items that commas separate, and the token that closes them.
  void expect_items(std::string_view closer, const std::function<void()>& parse_item);
  /// Throws "expected WHAT, but found ..." at the current token.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace onnx_rewrite::rules
