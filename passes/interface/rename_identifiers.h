#pragma once

#include <map>
#include <string>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// From old names to new ones.
using NameMap = std::map<std::string, std::string>;

/// Each kind of name has a namespace of its own.
struct Renamed {
  NameMap values;
  NameMap nodes;
  NameMap graphs;
  NameMap axes;
};

/// Turns every name that is not a C90 identifier into one that nothing else has. The model's
/// inputs and outputs, and the axes that they name, stay unless `with_interface` is set.
Renamed rename_identifiers(Model& model, bool with_interface);

}  // namespace onnx_rewrite::passes
