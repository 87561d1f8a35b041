#pragma once

#include <string>

#include "io/source.h"
#include "options/options.h"

// The files that a command line names. `-` stands for standard input or output.

namespace onnx_rewrite::app {

constexpr std::string_view kStandardStream = "-";

io::Source source_at(const std::string& path);

/// Throws Error if the JSON report or the page can't be written, or would replace one of the
/// `models`, their weights, another file that is read, or one that is `written`.
void expect_places_for_reports(const Options& options, const Strings& models,
                               const Strings& written = {});
/// Writes to a file, or to standard output.
void write_json(const std::string& path, std::string_view json);

}  // namespace onnx_rewrite::app
