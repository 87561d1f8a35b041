#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/attribute.h"
#include "ir/tensor.h"

namespace onnx_rewrite {

/// A .npy or .pb file, or the tensor itself.
using InputData = std::variant<std::filesystem::path, Tensor>;
/// An .npz file or a folder of them, or one sample's tensors by the names of their inputs.
using SampleData = std::variant<std::filesystem::path, std::map<std::string, Tensor>>;

/// What a model is run on, besides what the verifier chooses. A `*` in a name stands for any text.
struct TestData {
  std::map<std::string, Ints> shapes = {};
  std::map<std::string, InputData> inputs = {};
  /// The least and the greatest value to generate.
  std::map<std::string, std::pair<double, double>> ranges = {};
  std::vector<SampleData> samples = {};
  /// Generate nothing.
  bool is_all = false;
};

}  // namespace onnx_rewrite
