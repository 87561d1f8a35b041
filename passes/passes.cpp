#include "passes/passes.h"

namespace onnx_rewrite::passes {

std::vector<rewrite::Rewrite> leading_passes() {
  return {
      {"tie_constants", "Identical constants are stored once.", {}, {}, tie_constants},
      {"remove_dead_code",
       "Nodes and outputs that nothing reads are removed.",
       {},
       remove_dead_code},
      {"fold_shapes", "What follows from static sizes becomes a constant.", {}, fold_shapes},
      {"remove_no_ops", "Nodes that provably return their input are removed.", {}, remove_no_ops},
      {"merge_duplicates", "Nodes that compute the same thing are merged.", {}, merge_duplicates},
      {"inline_if", "An If whose condition is known becomes its branch.", {"If"}, inline_if},
      {"fold_constants",
       "Nodes over constants become constants, if the file doesn't grow.",
       {},
       fold_constants},
      {"fix_reshape_targets",
       "A computed Reshape target becomes a constant with 0 and -1.",
       {"Reshape"},
       fix_reshape_targets},
      {"fix_expand_targets",
       "A computed Expand target becomes a constant with 1.",
       {"Expand"},
       fix_expand_targets},
      {"fix_slice_bounds",
       "Computed Slice bounds become constants, counted from the end.",
       {"Slice"},
       fix_slice_bounds},
      {"fix_resize_scales",
       "Computed Resize sizes become constant scales or sizes.",
       {"Resize"},
       fix_resize_scales},
      {"split_into_chunks",
       "A Split into equal sizes needs no list of them.",
       {"Split"},
       split_into_chunks},
  };
}

std::vector<rewrite::Rewrite> trailing_passes() {
  const Strings layouts = {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  return {
      {"dissolve_sequences",
       "A sequence that is built and taken apart again disappears.",
       {"ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength",
        "SplitToSequence"},
       dissolve_sequences},
      {"unroll_loops",
       "A short Loop that only computes indices becomes its iterations.",
       {"Loop"},
       unroll_loops},
      {"distribute_batch_norm",
       "BatchNormalization of concatenated convolutions moves to each, to fold there.",
       {"BatchNormalization"},
       distribute_batch_norm},
      {"merge_concats",
       "A Concat drops empty parts, and joins nested and adjacent ones.",
       {"Concat"},
       merge_concats},
      {"merge_layouts",
       "A chain of reshapes and transposes takes its shortest form.",
       layouts,
       merge_layouts,
       {},
       true},
      {"cancel_layouts",
       "Transposes and reshapes move through other nodes until they cancel.",
       layouts,
       cancel_layouts,
       {},
       true},
      {"merge_into_split",
       "Slices or Gathers that take a value apart become one Split.",
       {"Gather", "Slice", "Split"},
       merge_into_split,
       {},
       true},
      {"pack_heads",
       "Projections of one value into heads share one MatMul, Reshape and Transpose.",
       {"MatMul", "Split"},
       pack_heads,
       {},
       true},
      {"absorb_scales",
       "A constant factor moves back through reshapes and products into a weight.",
       {"Div", "Mul"},
       absorb_scales,
       {},
       true},
      {"share_sizes",
       "Sizes are computed once, in their cheapest form.",
       {},
       {},
       share_sizes,
       true},
  };
}

std::vector<rewrite::Rewrite> optional_passes() {
  return {
      {"inline_functions", "Calls of local functions become their bodies.", {}, inline_functions},
  };
}

}  // namespace onnx_rewrite::passes
