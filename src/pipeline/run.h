#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/source.h"
#include "ir/datum.h"

namespace onnx_rewrite {

enum class ValueFormat : uint8_t { Npy, Pb };

/// An empty input name stands for the model's only input.
struct RunOptions {
  std::vector<std::pair<std::string, std::filesystem::path>> input_files = {};
  std::vector<std::pair<std::string, Datum>> input_data = {};
  /// Whether inputs that have neither data nor a default are drawn, or are an error.
  bool draw_missing = true;
  /// In ONNX's test-data layout, which the outputs then follow: input_0.pb, output_0.pb.
  std::optional<std::filesystem::path> input_dir = {};
  /// For the inputs that are drawn.
  std::vector<std::pair<std::string, Ints>> input_sizes = {};
  uint64_t seed = 0;
  /// Without one, nothing is written.
  std::optional<std::filesystem::path> output_dir = {};
  /// By default Pb with `input_dir`, and otherwise Npy for whatever NumPy can hold.
  std::optional<ValueFormat> format = {};
  /// Further values to report and write. One inside a loop is taken from the last trip.
  std::vector<std::string> dump = {};
  /// Zero for the cores that the process may use.
  int threads = 0;
};

struct ComputedValue {
  std::string name;
  /// "float[1,1000]"
  std::string description;
  /// Empty if it was not written.
  std::filesystem::path file;
  Datum datum;
};

struct RunReport {
  /// The outputs in their order, then the dumped values.
  std::vector<ComputedValue> values;
  /// Values to dump that lie in a branch or loop that did not run.
  std::vector<std::string> not_reached;
};

/// Evaluates the model once. Throws Error, and then has written nothing unless writing failed.
RunReport run_model(const io::Source& source, const RunOptions& options = {});

}  // namespace onnx_rewrite
