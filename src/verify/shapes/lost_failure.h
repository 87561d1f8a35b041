#pragma once

#include <string>

#include "verify/inputs/trials.h"

// A rewrite may remove the very node at which the original fails, as a Reshape to the length that
// it was traced at. The result then answers where the original gave an error.

namespace onnx_rewrite::verify {

/// `trial` has sizes at which the original's shape-only run fails and that of `rewritten` does not.
/// Runs both, and if the same happens, says so and names the axes. Otherwise gives nothing.
std::string describe_lost_failure(const Model& original, const Model& rewritten, Trials& trials,
                                  ShapeRunner& shape_runner, Trial trial);

}  // namespace onnx_rewrite::verify
