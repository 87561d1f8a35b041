#pragma once

#include <vector>

#include "verify/inputs/inputs.h"

namespace onnx_rewrite::verify {

/// A switch is an input of one element that decides an If, such as a sample rate or a flag for the
/// cache. Each branch may need sizes of its own, so sizes are sought for each setting.
/// Gives the settings, or one that settles nothing if there are no switches or too many.
std::vector<GivenInputs> switch_settings(const Model& model, const Ranges& ranges);

}  // namespace onnx_rewrite::verify
