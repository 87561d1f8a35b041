#pragma once

#include <span>
#include <string_view>

namespace onnx_rewrite::passes {

struct RuleFile {
  std::string_view name;
  std::string_view text;
};

/// The files of patterns/ in the order of their names, embedded by cmake/embed_rules.cmake.
std::span<const RuleFile> builtin_rule_files();

}  // namespace onnx_rewrite::passes
