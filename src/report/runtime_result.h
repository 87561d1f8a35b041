#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

// What running a model on a real runtime showed.

namespace onnx_rewrite::report {

enum class Symptom : uint8_t { None, Refusal, Crash, Timeout, WrongOutput };

struct RuntimeFault {
  Symptom symptom;
  /// The runtime's last words, or the first difference.
  std::string detail;
  /// The nodes that show it together, producers first. Empty if no node is to blame.
  std::vector<NodeLabel> nodes = {};
  /// The statement that was added to the profile. Empty if the fault was not repaired.
  std::string learned = {};
  /// The rewrites that no longer make this form, and the lowerings that now remove it.
  std::vector<std::string> withdrawn = {};
  std::vector<std::string> lowerings = {};
};

struct RuntimeReport {
  enum class Status : uint8_t {
    /// Every output agrees with the evaluator's.
    Confirmed,
    /// Some outputs are random, or come from operators that the evaluator lacks.
    PartlyCompared,
    /// The runtime only builds models.
    Built,
    Failed,
  };

  /// A built-in runtime's name and release, or the command.
  std::string name;
  Status status = Status::Failed;
  size_t calls = 0;
  /// The input shapes of each run of the whole model that passed.
  std::vector<std::string> runs = {};
  std::optional<double> largest_error = std::nullopt;
  std::vector<RuntimeFault> faults = {};
};

struct DebugResult {
  std::filesystem::path path;
  RuntimeReport on_runtime;
  /// The smallest model that shows the fault, if it was written.
  std::filesystem::path reproducer = {};

  bool passed() const { return on_runtime.status != RuntimeReport::Status::Failed; }
};

/// The folders beside a reproducer that hold its inputs and its right outputs.
std::filesystem::path inputs_folder_of(const std::filesystem::path& reproducer);
std::filesystem::path expected_folder_of(const std::filesystem::path& reproducer);

/// "it crashes", with the runtime as its subject.
std::string_view describe(Symptom symptom);
/// The status, and then each fault with its repair. They are not yet safe to print.
std::vector<std::string> lines_of(const RuntimeReport& report);

std::string to_text(const DebugResult& result);
/// The format that docs/reference/json.md describes.
std::string to_json(const DebugResult& result, std::string_view tool_version);

}  // namespace onnx_rewrite::report
