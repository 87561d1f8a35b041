#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// The batch axis of each input that has one, by the input's position.
using BatchAxes = std::map<size_t, size_t>;

struct Batch {
  /// The batch at which the model runs as its author meant.
  int64_t traced = 1;
  BatchAxes axes = {};
};

struct FreedModel {
  Model model;
  Batch batch;
};

/// The model that, at any batch, gives each sample what `model` gives it at the traced one. Without
/// `batch`, that is the static first axis of the inputs. Throws Error naming the node in the way.
FreedModel free_batch(const Model& model, const std::optional<Batch>& batch);

}  // namespace onnx_rewrite::passes
