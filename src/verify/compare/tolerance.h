#pragma once

#include <optional>

namespace onnx_rewrite::verify {

/// The user's bound on floats, `atol + rtol * |expected|`. What is unset follows from the type.
struct Tolerance {
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;
};

}  // namespace onnx_rewrite::verify
