#pragma once

#include <set>
#include <string>
#include <string_view>

#include "report/rewrite_result.h"

namespace onnx_rewrite::report {

/// A few lines that are safe to print on a terminal. `verbose` leaves no list cut short.
std::string to_text(const RewriteResult& result, bool verbose = false);

/// The format that docs/reference/json.md describes.
std::string to_json(const RewriteResult& result, std::string_view tool_version);

/// "the rewrite NAME is wrong at NODE, and was left out", and on a second line how it showed.
std::string describe(const verify::Rejection& rejection);

std::string_view flag_of(verify::Remedy remedy);
/// A sentence that offers the remedies' flags.
std::string describe(const std::set<verify::Remedy>& remedies);

/// Why verification or the target kept the model from being written, with a line for each reason.
std::string describe_refusal(const RewriteResult& result);

}  // namespace onnx_rewrite::report
