#pragma once

#include <string>

#include "ir/graph.h"

namespace onnx_rewrite::verify {

/// The operator and its attributes as bytes. Subgraphs and large tensors are left out.
std::string signature_of(const Node& node);

template <typename T>
void append_bytes(std::string& key, std::span<const T> values) {
  const size_t count = values.size();
  key.append(reinterpret_cast<const char*>(&count), sizeof count);
  key.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace onnx_rewrite::verify
