#include <fmt/ranges.h>

#include "report/phrases.h"
#include "report/printable.h"
#include "report/runtime_result.h"

namespace onnx_rewrite::report {
namespace {

/// Of a fault's nodes, only the last few are named.
constexpr size_t kNamedNodes = 8;

std::string status_line(const RuntimeReport& report) {
  using enum RuntimeReport::Status;
  const std::string calls = counted(report.calls, "call");
  if (report.status == Failed) return fmt::format("failed on {}; {}", report.name, calls);
  if (report.status == Built) {
    return fmt::format("parsed and built by {}, but not run; {}", report.name, calls);
  }
  if (report.status == PartlyCompared) {
    return fmt::format("ran on {}, but some outputs cannot be compared; {}", report.name, calls);
  }
  return fmt::format("confirmed on {}: largest error {:.2g} in {}; {}", report.name,
                     report.largest_error.value_or(0), counted(report.runs.size(), "run"), calls);
}

std::string place_of(const RuntimeFault& fault) {
  if (fault.nodes.empty()) return {};
  std::vector<std::string> nodes;
  for (auto node = fault.nodes.rbegin(); node != fault.nodes.rend(); ++node) {
    if (nodes.size() == kNamedNodes) {
      nodes.push_back(fmt::format("and {} more", fault.nodes.size() - kNamedNodes));
      break;
    }
    nodes.push_back(fmt::format(R"("{}" ({}))", node->name, node->op_type));
  }
  if (nodes.size() == 1) return " at node " + nodes.front();
  return fmt::format(" at node {}, with {}", nodes.front(),
                     fmt::join(nodes.begin() + 1, nodes.end(), ", "));
}

}  // namespace

std::filesystem::path inputs_folder_of(const std::filesystem::path& reproducer) {
  return std::filesystem::path(reproducer).replace_extension(".inputs");
}

std::filesystem::path expected_folder_of(const std::filesystem::path& reproducer) {
  return std::filesystem::path(reproducer).replace_extension(".expected");
}

std::string_view describe(Symptom symptom) {
  constexpr auto kPhrases = std::to_array<std::string_view>(
      {"it runs", "it fails", "it crashes", "it times out", "it gives wrong results"});
  return kPhrases.at(static_cast<size_t>(symptom));
}

std::vector<std::string> lines_of(const RuntimeReport& report) {
  std::vector<std::string> lines = {status_line(report)};
  for (const RuntimeFault& fault : report.faults) {
    lines.push_back(fmt::format("{}{}", describe(fault.symptom), place_of(fault)));
    lines.push_back("  " + fault.detail);
    if (!fault.withdrawn.empty()) {
      lines.push_back(fmt::format("  withdrawn: {}", fmt::join(fault.withdrawn, ", ")));
    }
    if (!fault.lowerings.empty()) {
      lines.push_back(fmt::format("  lowered by {}", fmt::join(fault.lowerings, ", ")));
    }
    if (fault.withdrawn.empty() && fault.lowerings.empty() && !fault.learned.empty()) {
      lines.push_back("  learned: " + fault.learned);
    }
  }
  return lines;
}

std::string to_text(const DebugResult& result) {
  std::vector<std::string> lines = lines_of(result.on_runtime);
  lines.front() = fmt::format("{}: {}", result.path.string(), lines.front());
  if (!result.reproducer.empty()) {
    lines.push_back(fmt::format("wrote {}, its inputs in {} and the right outputs in {}",
                                result.reproducer.string(),
                                inputs_folder_of(result.reproducer).string(),
                                expected_folder_of(result.reproducer).string()));
  }
  std::string text;
  for (const std::string& line : lines) text += printable(line) + '\n';
  return text;
}

}  // namespace onnx_rewrite::report
