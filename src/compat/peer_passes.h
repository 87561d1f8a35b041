#pragma once

#include <string>
#include <vector>

namespace onnx_rewrite {

/// Replaces each pass name of onnxsim's or onnxslim's by all of our passes and rules that can make
/// the same change. Other names stay as they are.
std::vector<std::string> translate_peer_passes(const std::vector<std::string>& names);

}  // namespace onnx_rewrite
