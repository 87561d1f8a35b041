#pragma once

#include <cstdint>
#include <optional>

#include "rewrite/edit.h"

namespace onnx_rewrite::passes {

/// Nothing if the Loop is malformed, may stop early, or runs a number of times that varies.
std::optional<int64_t> fixed_trip_count(const Node& loop);

/// Copies the body of such a Loop in once for each trip, and gives what stands for its results.
Values unroll(rewrite::Edit& edit, const Node& loop, int64_t trips);

}  // namespace onnx_rewrite::passes
