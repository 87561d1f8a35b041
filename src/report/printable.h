#pragma once

#include <string>
#include <string_view>

namespace onnx_rewrite::report {

/// Spells out control characters and malformed UTF-8, so that a name cannot drive a terminal.
std::string printable(std::string_view text);

/// The same for a message. It keeps its line breaks, and later lines are indented so that none can
/// pass for a message of its own.
std::string printable_paragraph(std::string_view text);

}  // namespace onnx_rewrite::report
