#pragma once

#include <string_view>

namespace onnx_rewrite::io {

constexpr std::string_view kLfsPointerStart = "version https://git-lfs";

[[noreturn]] void fail_as_lfs_pointer();

/// For a file that did not parse as a model: throws an Error that says what it is instead,
/// if it is something that people often take for a model.
void refuse_known_format(std::string_view contents);

}  // namespace onnx_rewrite::io
