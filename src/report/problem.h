#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_rewrite::report {

/// Something that keeps a model from loading or from running right.
struct Problem {
  enum class Kind : uint8_t { Structure, Shape, Batch, Target };

  Kind kind;
  std::string message;
  /// The node's name, or else its first result's. Both are empty for a problem of the whole model.
  std::string node = {};
  std::string op_type = {};
  /// The flags with which a rewrite removes it, which may be none at all; nothing if it does not.
  std::optional<std::string> fix = std::nullopt;
};

using Problems = std::vector<Problem>;

struct CheckResult {
  std::filesystem::path path;
  /// The runtime that the target stands for; empty without one.
  std::string runtime = {};
  Problems problems = {};
  std::vector<std::string> warnings = {};
};

std::string_view name_of(Problem::Kind kind);

/// Lines that are safe to print. Problems that differ only in their node stand together.
std::string to_text(const Problems& problems);
std::string to_text(const CheckResult& result);
/// The format that docs/targets.md describes.
std::string to_json(const CheckResult& result, std::string_view tool_version);

}  // namespace onnx_rewrite::report
