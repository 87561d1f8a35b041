#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/model.h"

namespace onnx_rewrite {

/// A deep copy with the same ids. Tensors are shared.
Model clone(const Model& model);

struct InlinedBody {
  /// The new nodes of the destination, in topological order.
  std::vector<Node*> nodes;
  Values outputs;
};

/// Copies the nodes of `body`, with new ids, into `destination`, reading `arguments` in place of
/// the body's inputs. With `attributes`, references to a function's attributes are resolved in
/// them, and dropped where they name none. Copies keep the origin of their source.
InlinedBody inline_body(const Graph& body, Graph& destination, const Values& arguments,
                        const std::optional<Attributes>& attributes = std::nullopt);

/// Copies nodes that are in topological order into a graph of any model, with new ids. Each binding
/// gives the value of `destination` that stands for one which they read. Constants are copied.
std::vector<Node*> copy_nodes(const std::vector<Node*>& nodes, Graph& destination,
                              const std::vector<std::pair<const Value*, Value*>>& bindings);

/// The attributes that a function's body sees in this call: the caller's, then the defaults.
Attributes attributes_of_call(const Node& call, const Function& function);

}  // namespace onnx_rewrite
