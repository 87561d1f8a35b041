#pragma once

#include <cstdint>
#include <map>

#include "verify/options.h"
#include "verify/report.h"

// Runs of several batches joined together, held against runs of each alone.

namespace onnx_rewrite::verify {

struct Batch {
  /// The batch at which the original runs right.
  int64_t traced = 1;
  /// The batch axis of each input that has one, by the input's position.
  std::map<size_t, size_t> axes = {};
};

/// Checks that `freed`, on several batches joined together, gives what `original` gives on each.
/// An output is joined along the axis that grows, and must be the same throughout if none does.
Report verify_per_sample(const Model& original, const Model& freed, const Batch& batch,
                         const Options& options);

enum class BatchBehaviour : uint8_t {
  /// The model could not be run at the traced batch, or not at twice that within our limits.
  Unknown,
  KeepsSamplesApart,
  MixesSamples,
  /// An output leaves the shape that it declares, and that it has at the traced batch.
  ContradictsOutputs,
  Fails,
};

/// What the model does at twice the traced batch.
BatchBehaviour observe_batch(const Model& model, const Batch& batch, const Options& options);

}  // namespace onnx_rewrite::verify
