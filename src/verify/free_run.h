#pragma once

#include <cstdint>
#include <vector>

#include "verify/compare/compare.h"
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

}  // namespace onnx_rewrite::verify
