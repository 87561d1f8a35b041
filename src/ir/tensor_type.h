#pragma once

#include <vector>

#include "ir/tensor.h"
#include "ir/type.h"

namespace onnx_rewrite {

/// The type that declares exactly these sizes.
inline Type type_of_tensor(DataType element, const Ints& sizes) {
  Type type = {TypeKind::Tensor, element, std::vector<Axis>()};
  for (const int64_t size : sizes) type.shape->push_back({size});
  return type;
}

}  // namespace onnx_rewrite
