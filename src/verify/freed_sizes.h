#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "verify/options.h"
#include "verify/report.h"

// Runs of a model that was traced at fixed sizes, at those and at others.

namespace onnx_rewrite::verify {

/// By the position of an input and one of its axes.
using AxisSizes = std::map<std::pair<size_t, size_t>, int64_t>;

/// The sizes at which a model runs as its author meant.
struct TracedSizes {
  AxisSizes freed;
  /// Axes that keep their traced size in every run, such as a batch that is baked too.
  AxisSizes held = {};
};

/// Declares these axes static.
void fix_axes(Model& model, const AxisSizes& sizes);

/// If the shapes fit at the trace, but a run fails whenever one of the freed axes has another size,
/// says how.
std::optional<std::string> failure_off_trace(const Model& model, const TracedSizes& trace,
                                             const Options& options);

/// Checks that `freed` equals `original` at the trace, and that at other sizes it runs and gives
/// the shapes that its facts promise. That is at best a partial verdict, whose reason says so.
Report verify_freed_sizes(const Model& original, const Model& freed, const TracedSizes& trace,
                          const Options& options);

}  // namespace onnx_rewrite::verify
