#pragma once

#include <optional>
#include <span>

#include "ir/datum.h"
#include "ir/graph.h"

namespace onnx_rewrite::verify {

/// Seeded floats in the shape of the node's result, if computing that would be costly and it could
/// hold any values. They take no memory until they are read.
std::optional<Tensor> stub(const Node& node, std::span<const Datum> inputs);

}  // namespace onnx_rewrite::verify
