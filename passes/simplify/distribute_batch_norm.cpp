#include <algorithm>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

bool is_own_constant(const Value* value) {
  return value != nullptr && value->is_constant() && value->uses().size() == 1;
}

/// Whether a BatchNormalization of this value would go on to fold into the weights.
bool is_foldable_convolution(const Value* part) {
  const Node* conv = part != nullptr ? part->producer() : nullptr;
  return conv != nullptr && (conv->is("Conv") || conv->is("ConvTranspose")) &&
         &conv->graph() == &part->uses().front().node->graph() && part->uses().size() == 1 &&
         !conv->has_attribute_reference() && is_own_constant(conv->input(1)) &&
         (conv->input(2) == nullptr || is_own_constant(conv->input(2))) &&
         fact_of(part).has_rank() && fact_of(part).rank() > 2 &&
         (*fact_of(part).dims)[1].is_constant();
}

}  // namespace

Outcome distribute_batch_norm(Node& node, Rewriter& rewriter) {
  const Node* concat = node.input(0) != nullptr ? node.input(0)->producer() : nullptr;
  if (concat == nullptr || !concat->is("Concat") || &concat->graph() != &node.graph() ||
      concat->has_attribute_reference() || node.inputs().size() != 5) {
    return {};
  }
  const Fact& joined = fact_of(node.input(0));
  if (node.input(0)->uses().size() != 1 || !joined.has_rank() || joined.rank() < 3 ||
      shape::normalize_axis(concat->get<int64_t>("axis", 1), joined.rank()) != 1 ||
      !std::ranges::all_of(concat->inputs(), is_foldable_convolution)) {
    return declined("not every part is a convolution that could take its share");
  }
  const auto statistics = std::span(node.inputs()).subspan(1);
  const auto is_per_channel = [&](const Value* value) {
    return value != nullptr && value->is_constant() && value->data->type() == DataType::Float &&
           fact_of(value).dims == Dims{(*joined.dims)[1]};
  };
  const bool is_inference =
      node.outputs().size() == 1 && node.opset >= 7 && node.get<int64_t>("training_mode", 0) == 0;
  if (!is_inference || joined.type != DataType::Float ||
      !std::ranges::all_of(statistics, is_per_channel)) {
    return declined("its statistics are not float32 constants for each channel");
  }

  rewrite::Edit edit(rewriter, node);
  Values parts;
  int64_t start = 0;
  for (Value* part : concat->inputs()) {
    const int64_t end = start + (*fact_of(part).dims)[1].offset();
    Values inputs = {part};
    for (Value* whole : statistics) {
      inputs.push_back(edit.add("Slice", {whole}, {{"starts", Ints{start}}, {"ends", Ints{end}}}));
    }
    parts.push_back(edit.add_like(node, inputs).output());
    start = end;
  }
  return edit.replace(edit.add_like(*concat, parts).output());
}

}  // namespace onnx_rewrite::passes
