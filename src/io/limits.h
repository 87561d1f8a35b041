#pragma once

#include <cstddef>

#include "ir/model.h"

namespace onnx_rewrite::io {

/// How deep subgraphs may lie inside each other, and how deep functions may call each other.
constexpr size_t kMaxNesting = 64;
/// The most nodes in a graph with its subgraphs, once every function call is expanded.
constexpr size_t kMaxNodes = 2'000'000;

[[noreturn]] void fail_on_deep_nesting();
[[noreturn]] void fail_on_too_many_nodes();

/// Throws Error if a function is defined twice or calls itself, or if expanding the calls would
/// pass a limit. After this, code may recurse along calls.
void check_expansion(const Model& model);

}  // namespace onnx_rewrite::io
