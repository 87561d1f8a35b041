#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diff/behaviour.h"
#include "report/rewrite_result.h"

namespace onnx_rewrite::report {

enum class DiffVerdict : uint8_t {
  Identical,
  SameButForNames,
  MatchingOutputs,
  DifferentBehaviour,
  /// The models differ, and running them was not asked for or settled nothing.
  NotCompared,
};

using diff::Behaviour;
using diff::Divergence;
using diff::OutputComparison;

struct DiffResult {
  ModelFigures before;
  ModelFigures after;
  bool normalized = false;
  diff::Difference difference = {};
  /// Absent if the models were not run.
  std::optional<Behaviour> behaviour = std::nullopt;
  DiffVerdict verdict = DiffVerdict::NotCompared;

  bool interface_differs() const { return !difference.interface.empty(); }
  bool structure_differs() const { return !difference.hunks.empty() || !difference.opsets.empty(); }
  bool weights_differ() const { return !difference.weights.empty(); }
};

struct TextStyle {
  bool colour = false;
  /// Cut no list short.
  bool verbose = false;
};

/// Safe to print on a terminal.
std::string to_text(const DiffResult& result, TextStyle style = {});
/// The same without hunks, verdict or colour.
std::string summary_of(const DiffResult& result);
std::string verdict_of(const DiffResult& result);
/// "attribute axis: 1 -> 2"
std::string describe(const diff::Change& change);
/// "2 removed, 1 added"
std::string tally_of(const diff::Hunk& hunk);

/// The format that docs/reference/json.md describes.
std::string to_json(const DiffResult& result, std::string_view tool_version);

}  // namespace onnx_rewrite::report
