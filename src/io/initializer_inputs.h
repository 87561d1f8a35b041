#pragma once

#include <cstdint>

namespace onnx_rewrite::io {

/// What an initializer is that the main graph also lists as an input.
enum class InitializerInputs : uint8_t {
  /// A constant if all initializers are listed, by rule or by habit, and otherwise overridable.
  Auto,
  Constant,
  Overridable,
};

}  // namespace onnx_rewrite::io
