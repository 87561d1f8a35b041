#pragma once

#include <optional>

#include "ir/fact.h"

namespace onnx_rewrite::passes {

/// A value that is one contiguous range along one axis of another.
struct Section {
  Value* whole;
  size_t axis;
  Dim start;
  Dim end;
  /// The range is one element long, and the value lacks the axis.
  bool drops_axis = false;
};

/// For the result of a Slice, a Split or a Gather of one index, and for a Squeeze of such a range.
std::optional<Section> as_section(const Value& value);

}  // namespace onnx_rewrite::passes
