#pragma once

#include "api/input_data.h"
#include "ir/model.h"
#include "verify/options.h"

namespace onnx_rewrite {

/// The .npz files in a folder, sorted; any other path is one such file.
std::vector<std::filesystem::path> sample_files(const std::filesystem::path& path);

/// Loads the user's data into `options`. Throws Error, naming the file, if it does not suit
/// `model`.
void load_test_data(const Model& model, const TestData& data, verify::Options& options);

}  // namespace onnx_rewrite
