#include "pipeline/rewrite.h"

namespace onnx_rewrite {
namespace {

std::optional<DataType> type_spelled(std::string_view word) {
  if (word == "fp16") return DataType::Float16;
  if (word == "fp32" || word == "float32") return DataType::Float;
  if (word == "fp64" || word == "float64") return DataType::Double;
  const std::optional<DataType> type = data_type_named(word);
  return type == DataType::Undefined ? std::nullopt : type;
}

}  // namespace

CutPoint parse_cut_point(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos) {
    if (const std::optional<DataType> type = type_spelled(text.substr(colon + 1))) {
      return {std::string(text.substr(0, colon)), type};
    }
  }
  return {std::string(text)};
}

}  // namespace onnx_rewrite
