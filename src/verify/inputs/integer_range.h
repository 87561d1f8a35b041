#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace onnx_rewrite::verify {

/// Both ends are included.
struct IntegerRange {
  int64_t low;
  int64_t high;
};

/// Values that the readers of an integer or boolean input are likely to accept.
IntegerRange range_for_readers(const Value& input);

}  // namespace onnx_rewrite::verify
