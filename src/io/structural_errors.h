#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_file.h"

namespace onnx {
class GraphProto;
}

namespace onnx_rewrite::io {

/// A breach of the standard's rules for a graph.
struct Flaw {
  std::string message;
  /// Both are empty if no node is to blame.
  std::string node = {};
  std::string op_type = {};
  /// Loading and saving removes it.
  bool is_mended_by_saving = false;
};

/// The operator of the nodes that give the values that a flawed model does not define.
constexpr std::string_view kPlaceholder = "<undefined>";

struct Survey {
  std::vector<Flaw> flaws;
  /// With replacements for undefined values, and without second definitions. Absent if some flaw keeps
  /// it from loading even so.
  std::optional<LoadedModel> loaded = std::nullopt;
  bool has_initializers = false;
  /// A Constant of the main graph holds numbers, as `value_ints` does, in place of a tensor.
  bool has_bare_constants = false;
};

/// Loads a model without stopping at its first flaw. Throws Error if the file is no model at all.
Survey survey_model(const Source& source);

/// Adds the flaws in how the graph defines and uses names, and patches those that stop loading.
void patch_names(onnx::GraphProto& graph, std::vector<Flaw>& flaws);

}  // namespace onnx_rewrite::io
