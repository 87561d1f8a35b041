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

/// Whether a runtime that keeps sizes as expressions can read the name of this dynamic axis: a
/// word, or a sum or product of the names of `graph`'s input axes.
bool has_readable_name(const Axis& axis, const Graph& graph);
/// Gives each dynamic axis of the model's inputs that lacks such a name one, and returns how many
/// there were. Axes that promised to be equal still do, and no others.
size_t name_input_axes(Model& model);

}  // namespace onnx_rewrite::passes
