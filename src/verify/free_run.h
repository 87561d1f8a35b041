#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "verify/compare.h"
#include "verify/options.h"
#include "verify/report.h"

// Comparisons that need no journal. Inputs and outputs are paired by position.

namespace onnx_rewrite::verify {

/// Runs each model on its own, and gives one comparison for each output of `original`.
/// Throws Error if the original fails; if the other model does, every output differs.
std::vector<Comparison> compare_outputs(const Model& original, const Model& other,
                                        const Data& inputs, uint64_t seed,
                                        const Tolerance& tolerance = {});

/// The same on seeded inputs, at two sizes if there are dynamic axes.
Report verify_outputs(const Model& original, const Model& other, const Options& options);

struct Batch {
  /// The batch at which the original runs right.
  int64_t traced = 1;
  /// By the position of each input that has one, its batch axis.
  std::map<size_t, size_t> axes = {};
};

/// Checks that `freed`, on several batches joined together, gives what `original` gives on each.
/// An output is joined along the axis that grows, and must be the same throughout if none does.
Report verify_per_sample(const Model& original, const Model& freed, const Batch& batch,
                         const Options& options);

}  // namespace onnx_rewrite::verify
