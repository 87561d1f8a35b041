#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/input_data.h"
#include "io/model_file.h"
#include "ir/type.h"
#include "report/rewrite_result.h"

namespace onnx_rewrite {

enum class VerifyLevel : uint8_t { None, Default, Full };
/// Internal leaves the names of the model's inputs and outputs alone.
enum class Renaming : uint8_t { None, Internal, All };

/// A value at which the graph is cut.
struct CutPoint {
  std::string name;
  /// The element type that it has from outside, if that is not its own.
  std::optional<DataType> type = std::nullopt;
};

/// Reads NAME or NAME:DTYPE, where DTYPE is ONNX's name of a type, `fp16`, `fp32` or `fp64`.
/// Anything else after a colon belongs to the name, as in "x:0".
CutPoint parse_cut_point(std::string_view text);

/// No constant of more than `bytes` is folded from these operators; without any, from all.
struct FoldLimit {
  int64_t bytes = 0;
  std::vector<std::string> operators = {};
};

/// Wherever inputs go by name, the empty name stands for the only input.
struct RewriteOptions {
  std::vector<std::filesystem::path> rule_files = {};
  /// More rule files, given by their text.
  std::vector<std::string> rule_texts = {};
  /// The passes and rules to run; empty for those that are on by default.
  std::vector<std::string> passes = {};
  std::vector<std::string> skip = {};
  /// Make only the rewrites that keep every bit.
  bool exact = false;
  bool inline_functions = false;
  /// Make the batch dynamic, or fail.
  bool dynamic_batch = false;
  /// Turn names into C90 identifiers.
  Renaming rename_identifiers = Renaming::None;
  /// The bytes of constants that one edit may add even if earlier edits have saved nothing.
  std::optional<int64_t> max_fold_growth = std::nullopt;
  std::optional<FoldLimit> fold_limit = std::nullopt;
  io::InitializerInputs initializer_inputs = io::InitializerInputs::Auto;

  /// A built-in target's name or a file; empty for none. A model that misses it is not written.
  std::string target = {};

  /// The values that become the model's inputs and outputs; empty to keep those that it has.
  std::vector<CutPoint> inputs = {};
  std::vector<CutPoint> outputs = {};
  std::vector<std::string> drop_outputs = {};
  /// The version of the standard operators to convert to, up or down.
  std::optional<int> opset = std::nullopt;
  /// Float16 or Float: the type to store weights and compute in.
  std::optional<DataType> dtype = std::nullopt;
  /// Give that type to the model's inputs and outputs too.
  bool convert_io = false;

  /// These replace what the model declares, except by an axis with neither size nor name. `dims`
  /// gives a size to every axis of a name.
  std::map<std::string, std::vector<Axis>> input_shapes = {};
  std::map<std::string, int64_t> dims = {};

  VerifyLevel verify = VerifyLevel::Default;
  /// Write nothing that is only partly verified.
  bool strict = false;
  TestData test = {};
  uint64_t seed = 0;
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;

  /// Write Constant nodes in place of initializers.
  bool constants_as_nodes = false;
  bool external_data = false;
  uint64_t external_data_above = UINT64_MAX;
  /// Write value_info for values that had none.
  bool add_value_info = true;
  /// Names of nodes, or of their results, whose fate the result is to tell.
  std::vector<std::string> explain = {};
  /// Keep the text of every edit in the result, for a page to draw.
  bool record_edits = false;
  /// Zero for the cores that the process may use.
  int threads = 0;
  /// Told what is being done, whenever that changes.
  std::function<void(std::string_view)> progress = {};
};

using RewriteResult = report::RewriteResult;

/// Loads, repairs, simplifies, verifies and saves a model; `input` may be `output`. If verification
/// fails or the target is missed, the result says so and nothing is written. Bad input throws
/// Error, and nothing is written.
RewriteResult rewrite_file(const io::Source& input, const std::filesystem::path& output,
                           const RewriteOptions& options = {});

/// The same, but what would be written is left in `output`, which refers to the input's weights.
RewriteResult rewrite_in_memory(const io::Source& input, io::EncodedModel& output,
                                const RewriteOptions& options = {});

struct PassInfo {
  std::string name;
  std::string description;
  bool is_rule = false;
  bool on_by_default = true;
  bool is_repair = false;
  /// It runs only where a target refuses a node.
  bool is_lowering = false;
  /// It may round floats in another way.
  bool is_inexact = false;
};

/// The built-in passes and rules, then those of the files.
std::vector<PassInfo> list_passes(const std::vector<std::filesystem::path>& rule_files = {});

}  // namespace onnx_rewrite
