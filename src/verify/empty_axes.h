#pragma once

#include <array>

#include "verify/sketch.h"

namespace onnx_rewrite::verify {

/// Whether the model shows that it expects an axis to be empty: it concatenates onto the axis, or
/// tells its size of 0 from the others. The sketches are those at the sizes 0, 1 and `usual`.
bool expects_empty(const Model& model, const SketchMemory& memory,
                   const std::array<Sketch, 3>& sketches, int64_t usual);

}  // namespace onnx_rewrite::verify
