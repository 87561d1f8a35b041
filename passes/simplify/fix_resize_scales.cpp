#include <algorithm>

#include "passes/simplify/passes.h"
#include "rewrite/edit.h"

namespace onnx_rewrite::passes {
namespace {

/// Scales are tried in steps of one over this, all of which floats hold exactly.
constexpr int64_t kScaleSteps = 16;

/// The scale that gives exactly this size with no rounding, and so the same sampling positions.
std::optional<float> exact_scale(const Dim& before, const Dim& after) {
  if (before == after) return 1.0F;
  const auto steps = exact_quotient(after * kScaleSteps, before);
  if (!steps || !steps->is_constant() || steps->offset() <= 0 ||
      steps->offset() > 256 * kScaleSteps) {
    return std::nullopt;
  }
  return static_cast<float>(steps->offset()) / kScaleSteps;
}

}  // namespace

Outcome fix_resize_scales(Node& node, Rewriter& rewriter) {
  if (node.input(3) == nullptr || node.input(3)->is_constant()) return {};
  const Fact& data = fact_of(node.input(0));
  const Dims* sizes = fact_of(node.input(3)).integers();
  if (!data.has_rank() || sizes == nullptr || sizes->size() != data.dims->size() ||
      node.find<Ints>("axes") != nullptr) {
    return declined("the sizes are unknown");
  }
  if (node.get<std::string>("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      node.get<std::string>("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    return declined("scales would mean something else in this mode");
  }

  Floats scales;
  Ints changed_axes;
  Dims changed_sizes;
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    const Dim& before = (*data.dims)[axis];
    if (const auto scale = exact_scale(before, (*sizes)[axis])) scales.push_back(*scale);
    if (before == (*sizes)[axis]) continue;
    changed_axes.push_back(static_cast<int64_t>(axis));
    changed_sizes.push_back((*sizes)[axis]);
  }

  rewrite::Edit edit(rewriter, node);
  if (scales.size() == sizes->size()) {
    const Values inputs = {node.input(0), node.input(1), edit.constant(Tensor::list(scales))};
    return edit.replace(edit.add_like(node, inputs).output());
  }
  const auto fixed = as_constants(changed_sizes);
  if (!fixed || node.opset < 18) return declined("no constant scale gives exactly these sizes");
  const Values inputs = {node.input(0), nullptr, nullptr, edit.ints(*fixed)};
  return edit.replace(edit.add_like(node, inputs, {{"axes", changed_axes}}).output());
}

}  // namespace onnx_rewrite::passes
