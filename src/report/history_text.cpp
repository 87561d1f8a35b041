#include <fmt/format.h>

#include "report/history.h"
#include "report/printable.h"

namespace onnx_rewrite::report {

std::string to_text(const Explanation& explanation) {
  using Kind = Explanation::Event::Kind;
  Strings lines = {"explaining " + diff::quoted_if_odd(explanation.name),
                   "  before    " + explanation.before};
  for (const Explanation::Event& event : explanation.events) {
    const std::string who = event.rewrite + (event.at.empty() ? "" : " at " + event.at);
    if (event.kind == Kind::Declined) {
      lines.push_back(fmt::format("  declined  {}: {}", who, event.detail));
    } else if (event.kind == Kind::Reconnected) {
      lines.push_back(fmt::format("  changed   {}: {}", who, event.detail));
    } else if (event.detail.empty()) {
      lines.push_back("  removed   " + who);
    } else {
      lines.push_back(fmt::format("  replaced  {}: by {}", who, event.detail));
    }
  }
  if (explanation.events.empty()) lines.emplace_back("  no rewrite touched it or came close");
  for (const std::string& node : explanation.after) lines.push_back("  after     " + node);
  std::string text = "\n";
  for (const std::string& line : lines) text += printable(line) + '\n';
  return text;
}

}  // namespace onnx_rewrite::report
