#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/tensor.h"

namespace onnx_rewrite::io {

/// The arrays that numpy.savez or savez_compressed wrote, by name. Errors name the file.
std::map<std::string, Tensor> load_npz(const std::filesystem::path& path);

}  // namespace onnx_rewrite::io
