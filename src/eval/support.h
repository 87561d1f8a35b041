#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace onnx_rewrite::eval {

struct OperatorSupport {
  enum class Means : uint8_t { Kernel, None };

  std::string domain;
  std::string op_type;
  /// The opsets that changed it. Empty for an operator that is not part of the standard.
  std::vector<int> versions;
  Means means;
};

/// The standard's operators and all others that have a kernel, by domain and name.
std::vector<OperatorSupport> operator_support();

}  // namespace onnx_rewrite::eval
