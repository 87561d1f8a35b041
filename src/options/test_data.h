#pragma once

#include "io/files_read.h"
#include "options/options.h"
#include "verify/options.h"

namespace onnx_rewrite {

/// What the options say of verification, with the user's data loaded. Throws Error, naming the
/// file, if that does not suit `model`.
verify::Options verify_options(const Model& model, const Options& options);

/// Whether the text of an input's value is a path, and not a literal.
inline bool names_tensor_file(std::string_view text) {
  return text.ends_with(".npy") || text.ends_with(".pb");
}

/// The files that the options name as inputs, and that no output may therefore replace.
io::FilesRead files_read_for(const Options& options);

}  // namespace onnx_rewrite
