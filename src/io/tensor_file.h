#pragma once

#include <filesystem>
#include <string>

#include "ir/datum.h"
#include "ir/type.h"

// Errors name the file. Loaded tensors are resident, and a file is replaced only once complete.

namespace onnx_rewrite::io {

/// NumPy's format, in either byte order and either memory order.
Tensor load_npy(const std::filesystem::path& path);
/// Throws Unsupported for element types that NumPy lacks, such as bfloat16.
void save_npy(const Tensor& tensor, const std::filesystem::path& path);

/// A SequenceProto or an OptionalProto if `type` says so, else a TensorProto.
Datum load_pb(const std::filesystem::path& path, const Type& type = {});
/// `name` goes into the message.
void save_pb(const Datum& datum, const Type& type, const std::string& name,
             const std::filesystem::path& path);

/// A NumPy file or a message, whichever the file holds.
Datum load_datum(const std::filesystem::path& path, const Type& type = {});

}  // namespace onnx_rewrite::io
