#pragma once

#include <optional>

#include "ir/model.h"

namespace onnx_rewrite::passes {

/// The body that spells a standard operator out in simpler ones, for this node and what is proven
/// of its inputs. Nothing if there is none. The evaluator runs no such body, so its kernels are an
/// independent check.
std::optional<Function> expansion_of(const Node& node);

/// Whether the mask of an Attention node provably has an entry for each key, past ones included.
bool mask_spans_keys(const Node& attention);

}  // namespace onnx_rewrite::passes
