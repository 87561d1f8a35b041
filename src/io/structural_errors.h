#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_file.h"
#include "support/diagnostic.h"

namespace onnx {
class GraphProto;
}

namespace onnx_rewrite::io {

/// The operator of the nodes that give the values that a broken model does not define.
constexpr std::string_view kPlaceholder = "<undefined>";

struct Survey {
  /// Breaches of the standard's rules for a graph.
  Diagnostics errors;
  /// With placeholders for undefined values, and without second definitions. Absent if some error
  /// keeps it from loading even so.
  std::optional<LoadedModel> loaded = std::nullopt;
  bool has_initializers = false;
  /// A Constant of the main graph holds numbers, as `value_ints` does, in place of a tensor.
  bool has_bare_constants = false;
};

/// Loads a model without stopping at its first error. Throws Error if the file is no model at all.
Survey survey_model(const Source& source);

/// Adds the errors in how the graph defines and uses names, and patches those that stop loading.
void patch_names(onnx::GraphProto& graph, Diagnostics& errors);

}  // namespace onnx_rewrite::io
