#pragma once

#include <optional>

#include "ir/graph.h"

namespace onnx_rewrite::io {

/// The parts of a SparseTensorProto, not yet checked against each other.
struct SparseTensor {
  Ints sizes;
  Tensor indices;
  Tensor values;
};

/// Nothing if the opaque value or attribute is something else.
std::optional<SparseTensor> sparse_tensor_in(const Value& value);
std::optional<SparseTensor> sparse_tensor_in(const Attribute& attribute);

}  // namespace onnx_rewrite::io
