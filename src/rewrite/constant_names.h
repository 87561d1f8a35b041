#pragma once

#include <string>

#include "ir/graph.h"

namespace onnx_rewrite::rewrite {

/// A name for a constant that was computed from `sources` and is read by a new node. A weight keeps
/// its name through arithmetic, so that a diff can follow it, unless that name would mislead: a
/// bias that is made of a running mean is called after the node that reads it.
std::string name_for_folded(const Value& constant, const Values& sources);

}  // namespace onnx_rewrite::rewrite
