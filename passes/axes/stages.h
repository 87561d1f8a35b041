#pragma once

#include "passes/stage.h"

namespace onnx_rewrite::passes {

/// Frees the static axes, other than a batch, that the user has declared dynamic. Throws Error,
/// naming the node in the way.
Proposed free_sizes_as_asked(Job& job);
/// Frees the other axes that are declared dynamic, if a run of the original shows that it works at
/// one size only.
Proposed free_baked_sizes(Job& job);
/// Frees a batch that tracing baked into a model that declares it dynamic, if a run of the original
/// bears that out. With less evidence it warns, or does nothing.
Proposed free_baked_batch(Job& job);
/// Frees a static or baked batch. If there is none, it checks that the samples are independent.
/// Throws Error, naming the node in the way.
Proposed free_batch_as_asked(Job& job);

}  // namespace onnx_rewrite::passes
