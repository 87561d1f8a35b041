#pragma once

#include <cstdint>
#include <set>

#include "ir/model.h"

namespace onnx_rewrite::shape {

/// The keys of the input sizes that the graph itself is prepared to see at 0. Needs facts.
std::set<uint64_t> axes_expected_empty(const Model& model);

}  // namespace onnx_rewrite::shape
