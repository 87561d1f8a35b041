#pragma once

#include <vector>

#include "ops/kernel.h"

namespace onnx_rewrite::ops {

// The operators that arrange, select or make elements, one list for each source file.

std::vector<OpDef> view_kernels();
std::vector<OpDef> generator_kernels();
std::vector<OpDef> layout_kernels();
std::vector<OpDef> slicing_kernels();
std::vector<OpDef> gather_kernels();
std::vector<OpDef> scatter_kernels();
std::vector<OpDef> search_kernels();
std::vector<OpDef> random_kernels();
std::vector<OpDef> resize_kernels();
std::vector<OpDef> grid_kernels();
std::vector<OpDef> detection_kernels();
std::vector<OpDef> sequence_kernels();
std::vector<OpDef> spectrum_kernels();
std::vector<OpDef> cosine_window_kernels();
std::vector<OpDef> string_kernels();
std::vector<OpDef> regex_kernels();
std::vector<OpDef> ngram_kernels();

}  // namespace onnx_rewrite::ops
