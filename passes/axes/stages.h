#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

/// Frees a batch that tracing baked into a model that declares it dynamic, if a run of the original
/// bears that out. With less evidence it warns, or does nothing.
Proposed free_baked_batch(Job& job);
/// Frees a static or baked batch. If there is none, it checks that the samples are independent.
/// Throws Error, naming the node in the way.
Proposed free_batch_as_asked(Job& job);

}  // namespace onnx_rewrite::passes
