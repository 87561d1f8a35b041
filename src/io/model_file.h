#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "io/initializer_inputs.h"
#include "io/rope.h"
#include "io/source.h"
#include "ir/model.h"

namespace onnx_rewrite::io {

struct LoadedModel {
  Model model;
  /// The model file and its external data together.
  uint64_t file_bytes = 0;
  bool had_external_data = false;
  /// Initializers that left the inputs because the exporter had listed all of them there.
  std::vector<std::string> dropped_inputs = {};
  std::vector<std::filesystem::path> data_files = {};
};

/// Reads the structure and leaves large tensors deferred, in their files.
/// Throws Error, naming the file, the node and the cause.
LoadedModel load_model(const Source& source,
                       InitializerInputs initializer_inputs = InitializerInputs::Auto);

/// Parses ONNX's text syntax.
Model parse_model_text(std::string_view text);

/// Before this opset a Constant holds only floats.
constexpr int kOpsetOfIntegerConstants = 9;
/// FloatNodes leaves the other types initializers.
enum class ConstantForm : uint8_t { Initializers, Nodes, FloatNodes };

class FilesRead;
struct ReadBack;

struct SaveOptions {
  ConstantForm constants = ConstantForm::Initializers;
  /// Large tensors go to PATH.data. They also do if the model is over protobuf's 2 GiB.
  bool external_data = false;
  /// They also do if the model is over this many bytes.
  uint64_t external_data_above = UINT64_MAX;
  /// What neither PATH nor PATH.data may replace.
  const FilesRead* spared = nullptr;
  const ReadBack* read_back = nullptr;
};

struct NamedTensor {
  /// The name of its value as it is written, or of its attribute.
  std::string name;
  Tensor data;
};

struct EncodedModel {
  Rope model;
  /// The external data, if there is any.
  Rope data;
  /// What the two hold.
  std::vector<NamedTensor> tensors = {};
};

/// What would be saved. It has external data only if it is over protobuf's 2 GiB.
EncodedModel serialize_model(const Model& model, ConstantForm constants);

bool would_have_external_data(const Model& model, const SaveOptions& options);

/// Replaces `path` only once the new file is complete; it may be the file that was loaded.
/// Each value's `declared` type becomes its value_info. Returns the bytes written.
uint64_t save_model(const Model& model, const std::filesystem::path& path,
                    const SaveOptions& options = {});

}  // namespace onnx_rewrite::io
