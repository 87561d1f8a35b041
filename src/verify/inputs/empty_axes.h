#pragma once

#include <array>

#include "verify/shapes/shape_run.h"

namespace onnx_rewrite::verify {

/// Whether the model shows that it expects an axis to be empty: it concatenates onto the axis, or
/// tells its size of 0 from the others. The shape-only runs are those at the sizes 0, 1 and
/// `usual`.
bool expects_empty(const Model& model, const ShapeCache& memory,
                   const std::array<ShapeRun, 3>& shape_runs, int64_t usual);

}  // namespace onnx_rewrite::verify
