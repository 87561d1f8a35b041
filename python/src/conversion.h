#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "pipeline/commands.h"

// Between the library's types and the plain Python values that _native.pyi describes.

namespace onnx_rewrite::python {

namespace nb = nanobind;

io::Source source_from(nb::handle source);
std::filesystem::path path_from(nb::handle path);

/// The options of these commands. A missing key, or None, leaves the default. Errors name the key.
Options options_from(const nb::dict& keywords, int commands);

nb::object to_python(const Datum& datum);
/// Malformed UTF-8 becomes U+FFFD.
nb::object to_python(std::string_view text);
/// Releases the GIL while it computes the weights.
nb::bytes to_python(const io::Rope& rope);

}  // namespace onnx_rewrite::python
