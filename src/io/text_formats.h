#pragma once

#include <filesystem>
#include <string>

#include "io/source.h"

// ONNX's other spellings, which a file's extension selects: `.onnxtxt` is its own text syntax,
// and `.textproto` and `.json` are protobuf's.

namespace onnx_rewrite::io {

bool is_text_format(const std::filesystem::path& path);

/// The same model in the binary format: `source` itself, unless that is text. Throws Error, with
/// the place of the mistake if the parser gives one.
Source as_binary(const Source& source);

/// Spells a serialized model as the extension of `path` asks, and reads that back. Throws Error if
/// the spelling would lose more than doc strings.
std::string as_text(const std::string& serialized, const std::filesystem::path& path);

}  // namespace onnx_rewrite::io
