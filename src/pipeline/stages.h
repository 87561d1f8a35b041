#pragma once

#include "passes/stage.h"

namespace onnx_rewrite {

/// Takes the job's model through every stage that applies, or until it may not be written.
void run_all_stages(passes::Job& job);
/// Runs only the stages that repair a model without being asked.
void run_repairs(passes::Job& job);

}  // namespace onnx_rewrite
