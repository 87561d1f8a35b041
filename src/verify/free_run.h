#pragma once

#include <cstdint>
#include <functional>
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

/// Gives the outputs that are expected for these inputs and this seed. Throws Error if there are
/// none.
using Reference = std::function<Data(const Data& inputs, uint64_t seed)>;
/// For a model with another interface than its original. The inputs are chosen for `changed`, and
/// `reference` takes them through the original.
Report verify_against(const Reference& reference, const Model& changed, const Options& options);

}  // namespace onnx_rewrite::verify
