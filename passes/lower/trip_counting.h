#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.h"

namespace onnx_rewrite::passes::lowering {

/// How often a Loop runs whose condition follows from constants and its counters, as those of
/// TensorFlow do. Nothing if it depends on anything else, or is still true after `limit` trips.
std::optional<int64_t> count_trips(const Node& loop, const Model& model, int64_t limit);

}  // namespace onnx_rewrite::passes::lowering
