#pragma once

#include <cstdint>
#include <optional>

#include "runtime/runner.h"

namespace onnx_rewrite::runtime {

/// Why a runtime refuses any model of some opset and IR version.
struct VersionLimits {
  /// The newest that it takes. Both are absent if it runs nothing at all.
  std::optional<int> opset = std::nullopt;
  std::optional<int64_t> ir_version = std::nullopt;

  /// A clause to follow a message of the runtime.
  std::string describe() const;
};

/// Tries models of one node, so that a broken command or a version that is too new is not blamed on
/// the model's first node. Nothing if the runtime takes this model's versions.
std::optional<VersionLimits> find_version_limits(const Model& model, Runner& runner);

}  // namespace onnx_rewrite::runtime
