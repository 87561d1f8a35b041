#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/model_file.h"
#include "options/options.h"
#include "report/diff_result.h"
#include "report/inspection.h"
#include "report/problem.h"
#include "report/rewrite_result.h"
#include "report/run_result.h"
#include "report/runtime_result.h"

// The entry points, one for each command. The command line, Python and the C++ library all call
// these. Bad input throws Error, and nothing is written then.

namespace onnx_rewrite {

/// Loads, repairs, simplifies, verifies and saves a model; `input` may be `output`. If verification
/// fails or the target is missed, the result says so and nothing is written. A `second` model is
/// first merged into the input, as `options.connect` says.
report::RewriteResult rewrite_file(const io::Source& input, const std::filesystem::path& output,
                                   const Options& options = {}, const io::Source* second = nullptr);
/// The same, but what would be written is left in `output`, which refers to the input's weights.
report::RewriteResult rewrite_in_memory(const io::Source& input, io::EncodedModel& output,
                                        const Options& options = {},
                                        const io::Source* second = nullptr);

/// Lists all that is wrong with a model, and writes nothing. Throws only if the file is no model.
report::CheckResult check_file(const io::Source& source, const Options& options = {});
/// Inputs go by their names in `before`.
report::DiffResult diff_files(const io::Source& before, const io::Source& after,
                              const Options& options = {});
/// Reads no weights.
report::Inspection inspect_file(const io::Source& source, const Options& options = {});
/// Evaluates the model once.
report::RunResult run_file(const io::Source& source, const Options& options = {});
/// Runs the model on `options.runtime` as it is, and finds the first nodes that fail there. They
/// are written to `reproducer`, unless that is empty.
report::DebugResult debug_file(const io::Source& source, const std::filesystem::path& reproducer,
                               const Options& options);

struct RuleTest {
  std::string rule;
  /// "FILE:LINE" of the example, or of a rule that has none.
  std::string place;
  /// Empty if the example holds.
  std::string failure = {};
  bool has_example = true;
};

/// Runs each `fires` and `stays` of a rule file, with its rule alone. With `once`, a rule stops
/// after its first edit, as a lowering does once the target is met.
std::vector<RuleTest> test_rules(std::string_view text, const std::string& file, bool once = false);

}  // namespace onnx_rewrite
