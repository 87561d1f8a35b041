#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "report/history.h"
#include "report/problem.h"
#include "report/runtime_result.h"
#include "verify/report.h"

namespace onnx_rewrite::report {

struct ModelFigures {
  std::filesystem::path path;
  /// External data included. Zero if the model was not written.
  uint64_t bytes = 0;
  /// Counts those of subgraphs and functions too. Constants are not nodes.
  size_t nodes = 0;
  std::map<std::string, size_t> operators = {};
};

ModelFigures figures_of(const Model& model, const std::filesystem::path& path);

/// A change of behaviour that was made on purpose.
struct Repair {
  /// A stable name for the kind of repair.
  std::string kind;
  std::string description;
};

/// From old names to new ones, for each kind of name.
struct Renamed {
  using Names = std::map<std::string, std::string>;

  Names values = {};
  Names nodes = {};
  Names graphs = {};
  Names axes = {};
};

/// What converting to another float type came to.
struct Precision {
  struct KeptNode {
    std::string node;
    std::string reason;
  };

  /// "fp16" or "fp32"
  std::string dtype;
  /// Over the float outputs, each relative to its largest magnitude. Absent if nothing was run.
  std::optional<double> largest_error = std::nullopt;
  /// The nodes that still compute in the old type.
  std::vector<KeptNode> kept = {};
};

struct RewriteResult {
  ModelFigures before;
  ModelFigures after;
  bool written = false;
  /// It was read back, and passed ONNX's checker and strict inference.
  bool file_checked = false;
  /// How often each pass or rule fired.
  std::map<std::string, size_t> rewrites = {};
  std::vector<Repair> repairs = {};
  /// Changes of the interface or the opset.
  std::vector<Repair> conversions = {};
  std::optional<Precision> precision = std::nullopt;
  Renamed renamed = {};
  /// Initializers that left the inputs because the exporter had listed all of them there.
  std::vector<std::string> dropped_inputs = {};
  std::vector<std::string> warnings = {};
  /// The runtime of the target, if there is one, and what it still refuses.
  std::string runtime = {};
  Diagnostics problems = {};
  /// Absent unless a real runtime was called.
  std::optional<RuntimeReport> on_runtime = std::nullopt;
  /// Absent if verification was turned off.
  std::optional<verify::Report> verification = std::nullopt;
  /// These two are filled only on request.
  std::vector<EditGroup> edits = {};
  std::vector<Explanation> explanations = {};
};

}  // namespace onnx_rewrite::report
