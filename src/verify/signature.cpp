#include "verify/signature.h"

#include <fmt/ranges.h>

#include <iterator>

namespace onnx_rewrite::verify {

std::string signature_of(const Node& node) {
  std::string key = fmt::format("{}:{}:{}", node.domain, node.op_type, node.opset);
  for (const auto& [name, value, extras] : node.attributes) {
    const auto out = fmt::format_to(std::back_inserter(key), " {}=", name);
    if (const auto* number = std::get_if<int64_t>(&value)) fmt::format_to(out, "{}", *number);
    if (const auto* number = std::get_if<float>(&value)) fmt::format_to(out, "{}", *number);
    if (const auto* text = std::get_if<std::string>(&value)) key += *text;
    if (const auto* list = std::get_if<Ints>(&value)) append_bytes<int64_t>(key, *list);
    if (const auto* list = std::get_if<Floats>(&value)) append_bytes<float>(key, *list);
    if (const auto* list = std::get_if<Strings>(&value)) fmt::format_to(out, "{}", *list);
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      key += describe(*tensor);
      if (!tensor->source()) append_bytes(key, tensor->bytes());
    }
  }
  return key;
}

}  // namespace onnx_rewrite::verify
