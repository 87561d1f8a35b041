// RegexFullMatch, for the part of RE2's syntax that means the same to the standard library.

// Matching recurses once for each state of the automaton.
#define _GLIBCXX_REGEX_STATE_LIMIT 5000  // NOLINT(bugprone-reserved-identifier)

#include <algorithm>
#include <cctype>
#include <regex>

#include "ir/error.h"
#include "ops/families.h"

namespace onnx_rewrite::ops {
namespace {

/// The two engines differ in what a character is, and in whether \r and \v match `.` and `\s`.
bool is_plain_text(std::string_view text) {
  return std::ranges::all_of(text,
                             [](unsigned char c) { return c < 0x80 && c != '\r' && c != '\v'; });
}

bool is_common_syntax(std::string_view pattern) {
  constexpr size_t kMaxLength = 2000;
  if (pattern.size() > kMaxLength || !is_plain_text(pattern)) return false;
  for (; !pattern.empty(); pattern.remove_prefix(1)) {
    if (pattern.starts_with("(?") && !pattern.starts_with("(?:")) return false;
    for (const std::string_view start : {"[]", "[^]", "[.", "[="}) {
      // The last two are special only inside a class, and "[.]" is how a dot is often written.
      if (pattern.starts_with(start) && !pattern.starts_with("[.]")) return false;
    }
    if (pattern.size() > 1 && pattern.front() == '\\') {
      pattern.remove_prefix(1);
      const bool is_shared =
          std::string_view("bBdDsSwWfnt").find(pattern.front()) != std::string_view::npos;
      if (std::isalnum(pattern.front()) != 0 && !is_shared) return false;
    }
  }
  return true;
}

std::regex compile(const Node& node) {
  const auto pattern = node.get<std::string>("pattern", "");
  if (!is_common_syntax(pattern)) unsupported(node, "pattern {:?} needs RE2 itself", pattern);
  try {
    // Like RE2, this mode does not backtrack, so no pattern takes exponential time.
    return std::regex(
        pattern, std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial);
  } catch (const std::regex_error& error) {
    unsupported(node, "pattern {:?} is not understood: {}", pattern, error.what());
  }
}

Data run_regex_full_match(const Call& call) {
  const Tensor& input = call.tensor(0);
  const std::regex pattern = compile(call.node);
  std::vector<bool> matches;
  for (const std::string& text : input.strings()) {
    if (!is_plain_text(text)) unsupported(call.node, "text {:?} needs RE2 itself", text);
    matches.push_back(std::regex_match(text, pattern));
  }
  return {Tensor::of(input.sizes(), matches)};
}

}  // namespace

std::vector<OpDef> regex_kernels() {
  return {{"RegexFullMatch", run_regex_full_match}};
}

}  // namespace onnx_rewrite::ops
