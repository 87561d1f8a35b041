#pragma once

#include "passes/simplify/simplify.h"
#include "passes/stage.h"
#include "verify/guard.h"

namespace onnx_rewrite::passes {

/// Runs the passes and rules to a fixed point, with the lowerings that the target needs, and
/// withdraws the edits that fail verification.
Proposed simplify_model(Job& job);
/// The same, for the sake of an opset conversion that is to follow.
Proposed simplify_before_conversion(Job& job);
/// Applies the user's rules that read or write an operator which the evaluator lacks. Nothing can
/// check those, so they run apart from the rest, and make the verdict partial.
Proposed apply_unverifiable_rules(Job& job);

SimplifyOptions simplify_options(const verify::Constraints& constraints);

}  // namespace onnx_rewrite::passes
