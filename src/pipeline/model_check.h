#pragma once

#include "passes/stage.h"
#include "report/problem.h"

// The problems that a model has on any runtime. `check` lists them, and no target is met while the
// result of a rewrite has one.

namespace onnx_rewrite {

/// Adds them to `result`, and leaves the model's facts current. Only with `tries_to_run` does it
/// find operands that don't fit. `target` may be null.
void find_model_problems(Model& model, const target::Target* target, bool tries_to_run,
                         report::CheckResult& result);

/// The last stage of a rewrite for a target.
passes::Proposed fit_and_check_result(passes::Job& job);

}  // namespace onnx_rewrite
