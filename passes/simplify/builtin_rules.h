#pragma once

#include <span>

#include "support/embedded_file.h"

namespace onnx_rewrite::passes {

using RuleFile = EmbeddedFile;

/// The files of patterns/ and of patterns/lowering/.
std::span<const RuleFile> builtin_rule_files();
std::span<const RuleFile> builtin_lowering_files();

}  // namespace onnx_rewrite::passes
