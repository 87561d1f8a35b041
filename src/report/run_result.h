#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/datum.h"

namespace onnx_rewrite::report {

struct ComputedValue {
  std::string name;
  /// "float[1,1000]"
  std::string description;
  /// Empty if it was not written.
  std::filesystem::path file;
  Datum datum;
};

struct RunResult {
  /// The outputs in their order, then the dumped values.
  std::vector<ComputedValue> values;
  /// Values to dump that lie in a branch or loop that did not run.
  std::vector<std::string> not_reached;
};

}  // namespace onnx_rewrite::report
