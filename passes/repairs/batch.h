#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "ir/model.h"

namespace onnx_rewrite::passes {

struct Batch {
  /// The batch at which the model runs as its author meant.
  int64_t traced = 1;
  /// By the position of each input that has one, its batch axis.
  std::map<size_t, size_t> axes = {};
};

/// The dynamic input axes that are named like a batch, or else those that come first.
std::map<size_t, size_t> declared_batch_axes(const Model& model);

struct BakedBatch {
  Batch batch;
  /// What goes wrong at another batch, and where.
  std::string symptom;
  /// If not, the shapes work out, and only a run shows whether samples get mixed up.
  bool is_proven = false;
};

/// Looks for signs that a model with a dynamic batch works at one batch only. Reads only facts,
/// which must be current.
std::optional<BakedBatch> find_baked_batch(const Model& model);

struct FreedModel {
  Model model;
  Batch batch;
};

/// The model that, at any batch, gives each sample what `model` gives it at the traced one. Without
/// `batch`, that is the static first axis of the inputs. Throws Error naming the node in the way.
FreedModel free_batch(const Model& model, const std::optional<Batch>& batch);

}  // namespace onnx_rewrite::passes
