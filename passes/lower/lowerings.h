#pragma once

// The lowerings that need C++. Each is described in lowerings.cpp.

#include <vector>

#include "passes/simplify/passes.h"

namespace onnx_rewrite::passes::lowering {

/// The lowerings that are tried before the rules of patterns/lowering/, and those after them.
std::vector<rewrite::Rewrite> leading();
std::vector<rewrite::Rewrite> trailing();

// general.cpp
Outcome expand_standard_function(Node& node, Rewriter& rewriter);
Outcome einsum_by_matmul(Node& node, Rewriter& rewriter);
Outcome halve_operand_list(Node& node, Rewriter& rewriter);
Outcome sort_top_k(Node& node, Rewriter& rewriter);

// types.cpp
Outcome compute_in_wider_type(Node& node, Rewriter& rewriter);
Outcome compute_in_accepted_type(Node& node, Rewriter& rewriter);

// layout.cpp
Outcome squeeze_listed_axes(Node& node, Rewriter& rewriter);
Outcome layout_by_reshape(Node& node, Rewriter& rewriter);
Outcome transpose_by_swaps(Node& node, Rewriter& rewriter);
Outcome split_by_slices(Node& node, Rewriter& rewriter);
Outcome concat_on_first_axis(Node& node, Rewriter& rewriter);
Outcome pad_by_concat(Node& node, Rewriter& rewriter);
Outcome expand_by_product(Node& node, Rewriter& rewriter);
Outcome broadcast_at_one_rank(Node& node, Rewriter& rewriter);

// gathers.cpp
Outcome resample_by_gathers(Node& node, Rewriter& rewriter);
Outcome gather_on_first_axis(Node& node, Rewriter& rewriter);
Outcome move_by_flat_gather(Node& node, Rewriter& rewriter);
Outcome select_by_gather(Node& node, Rewriter& rewriter);

// scatters.cpp
Outcome scatter_by_concat(Node& node, Rewriter& rewriter);
Outcome scatter_by_gather(Node& node, Rewriter& rewriter);

// space_to_depth.cpp
Outcome slices_by_space_to_depth(Node& node, Rewriter& rewriter);

// statistics.cpp
Outcome batch_norm_by_statistics(Node& node, Rewriter& rewriter);

// quantized.cpp
Outcome quantize_by_arithmetic(Node& node, Rewriter& rewriter);
Outcome dequantize_by_arithmetic(Node& node, Rewriter& rewriter);
Outcome dynamic_quantize_by_arithmetic(Node& node, Rewriter& rewriter);
Outcome integer_product_in_float(Node& node, Rewriter& rewriter);

// windows.cpp
Outcome spell_out_window(Node& node, Rewriter& rewriter);
Outcome conv_transpose_by_conv(Node& node, Rewriter& rewriter);

// sampling.cpp
Outcome grid_sample_by_gathers(Node& node, Rewriter& rewriter);
Outcome deform_conv_by_grid_sample(Node& node, Rewriter& rewriter);

// regions.cpp
Outcome roi_align_by_gathers(Node& node, Rewriter& rewriter);

// control_flow.cpp
Outcome unroll_counted_loop(Node& node, Rewriter& rewriter);
Outcome if_by_where(Node& node, Rewriter& rewriter);

// recurrent_forms.cpp
Outcome recurrence_without_defaults(Node& node, Rewriter& rewriter);
Outcome recurrence_with_time_first(Node& node, Rewriter& rewriter);
Outcome recurrence_with_initial_state(Node& node, Rewriter& rewriter);
Outcome recurrence_without_lengths(Node& node, Rewriter& rewriter);

// recurrent.cpp
Outcome unroll_recurrence(Node& node, Rewriter& rewriter);

}  // namespace onnx_rewrite::passes::lowering
