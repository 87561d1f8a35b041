#include "report/printable.h"

#include <fmt/format.h>

#include <ranges>

namespace onnx_rewrite::report {

std::string printable(std::string_view text) {
  // fmt's debug form knows Unicode. It also escapes quotes and backslashes, which are harmless.
  const std::string quoted = fmt::format("{:?}", text);
  std::string result;
  for (size_t at = 1; at + 1 < quoted.size(); ++at) {
    if (quoted[at] == '\\' && (quoted[at + 1] == '"' || quoted[at + 1] == '\\')) ++at;
    result += quoted[at];
  }
  return result;
}

std::string printable_paragraph(std::string_view text) {
  std::string result;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line(part.begin(), part.end());
    if (part.begin() != text.begin()) result += line.starts_with(' ') ? "\n" : "\n  ";
    result += printable(line);
  }
  return result;
}

}  // namespace onnx_rewrite::report
