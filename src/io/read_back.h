#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/digest.h"
#include "io/model_file.h"

namespace onnx_rewrite::io {

/// How a model is looked at once it is encoded, and before anything is replaced. It must load, and
/// its tensors must be those that were to be written. Either callback may throw to stop the saving.
struct ReadBack {
  /// Whether large tensors are read again too.
  bool compares_weights = true;
  /// Gets the model as it loads.
  std::function<void(const Model&)> see_model = {};
  /// Gets its bytes afterwards. External data is out of reach there.
  std::function<void(const Source&)> see_file = {};
};

/// A model that is encoded, but does not have its name yet.
struct Draft {
  Source model;
  /// The external data, and the name by which the model knows it.
  std::shared_ptr<const InputFile> data = {};
  std::string location = {};
};

/// Throws Error if the draft does not load, or differs from `encoded` in a tensor.
void read_back(const Draft& draft, const EncodedModel& encoded, const Digests& digests,
               const ReadBack& how);

/// The same for a model in memory, without copying or computing its weights.
void read_back(const EncodedModel& encoded, const ReadBack& how);

/// The model's bytes with holes in place of its weights, for checks of its graph.
Source without_weights(const Model& model, ConstantForm constants);

}  // namespace onnx_rewrite::io
