#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace onnx_rewrite {

struct Sequence {
  DataType element = DataType::Undefined;
  std::vector<Tensor> items = {};
};

/// An omitted input or output, or an optional that holds nothing.
struct Nothing {};

/// What a value holds while a model runs. An optional that holds something is that something.
using Datum = std::variant<Nothing, Tensor, Sequence>;
using Data = std::vector<Datum>;

}  // namespace onnx_rewrite
