#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/model.h"

namespace onnx_rewrite::rewrite {

bool reads_only_constants(const Node& node);

/// What the value would take as a constant, which may be past any integer; nothing unless its
/// sizes are static.
std::optional<double> bytes_if_folded(const Value& value);

/// The results of a pure node over constants, whose facts are current; nothing if it can't be run
/// or gives something other than tensors. A large result is a recipe, computed when it is read.
/// What is computed at once must be in proportion to the operands and `granted_growth` bytes.
std::optional<std::vector<Tensor>> fold(const Node& node, const Model& model,
                                        int64_t granted_growth = 0);

/// Equal for tensors that are identical and came about alike. Reads little of a deferred tensor.
uint64_t fingerprint(const Tensor& tensor);

}  // namespace onnx_rewrite::rewrite
