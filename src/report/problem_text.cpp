#include <map>

#include "report/phrases.h"
#include "report/printable.h"
#include "report/problem.h"

namespace onnx_rewrite::report {

std::string_view name_of(Problem::Kind kind) {
  if (kind == Problem::Kind::Structure) return "structure";
  if (kind == Problem::Kind::Shape) return "shape";
  return kind == Problem::Kind::Batch ? "batch" : "target";
}

std::string to_text(const Problems& problems) {
  std::vector<std::vector<const Problem*>> groups;
  std::map<std::pair<std::string_view, std::optional<std::string>>, size_t> positions;
  for (const Problem& problem : problems) {
    const auto [entry, is_new] =
        positions.try_emplace({problem.message, problem.fix}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&problem);
  }
  std::string text;
  const auto add = [&](const std::string& line) { text += printable(line) + '\n'; };
  for (const auto& group : groups) {
    const Problem& first = *group.front();
    add(fmt::format("{}: {}", name_of(first.kind), first.message));
    for (const Problem* problem : group) {
      if (problem->op_type.empty()) continue;
      add(fmt::format(R"(  node "{}" ({}))", problem->node, problem->op_type));
    }
    if (first.fix) add("  fix: " + (first.fix->empty() ? "a rewrite, with no flag" : *first.fix));
  }
  return text;
}

std::string to_text(const CheckResult& result) {
  const std::string summary = fmt::format(
      "{}: {}{}", result.path.string(),
      result.problems.empty() ? "no problems" : counted(result.problems.size(), "problem"),
      result.runtime.empty() ? "" : " for " + result.runtime);
  return to_text(result.problems) + printable(summary) + '\n';
}

}  // namespace onnx_rewrite::report
