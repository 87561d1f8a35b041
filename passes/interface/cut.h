#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"

namespace onnx_rewrite::passes {

struct CutValue {
  std::string name;
  /// The element type that it has from outside, if that is not its own.
  std::optional<DataType> type = std::nullopt;
};

struct Cut {
  /// Empty to keep the model's own.
  std::vector<CutValue> inputs;
  std::vector<CutValue> outputs;
  Strings dropped_outputs;
};

/// Gives the main graph these inputs and outputs, and erases what they don't need. An input with a
/// default stays for as long as it is read. Throws Error, and may then leave the model half cut.
void cut_graph(Model& model, const Cut& cut);

}  // namespace onnx_rewrite::passes
