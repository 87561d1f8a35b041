#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

namespace onnx_rewrite::report {

struct CheckResult {
  std::filesystem::path path;
  /// The runtime that the target stands for; empty without one.
  std::string runtime = {};
  Diagnostics problems = {};
  std::vector<std::string> warnings = {};
};

/// "--target opencv --input-shape x:1,3"
std::string flags_of(const Fix& fix);
/// Its notes, and then its fix as advice.
std::vector<std::string> notes_of(const Diagnostic& diagnostic);

std::string_view name_of(Diagnostic::Kind kind);

/// Lines that are safe to print. Problems that differ only in their node stand together.
std::string to_text(const Diagnostics& problems);
std::string to_text(const CheckResult& result);
/// The format that docs/reference/json.md describes.
std::string to_json(const CheckResult& result, std::string_view tool_version);

}  // namespace onnx_rewrite::report
