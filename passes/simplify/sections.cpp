#include "passes/simplify/sections.h"

#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

std::optional<Section> of_slice(const Node& slice) {
  const auto cuts = shape::sliced_axes(slice);
  if (!cuts || cuts->size() != 1) return std::nullopt;
  const shape::SlicedAxis& cut = cuts->front();
  if (cut.step != 1 || !cut.start || !cut.end || !provably_le(*cut.start, *cut.end))
    return std::nullopt;
  return Section{slice.input(0), cut.axis, *cut.start, *cut.end};
}

std::optional<Section> of_split(const Node& split, size_t axis, size_t output) {
  Section section = {split.input(0), axis, 0, 0};
  for (size_t index = 0; index <= output; ++index) {
    const Fact& part = fact_of(split.output(index));
    if (!part.has_rank()) return std::nullopt;
    section.start = section.end;
    section.end = section.end + (*part.dims)[axis];
  }
  return section;
}

std::optional<Section> of_gather(const Node& gather, size_t axis) {
  const Fact& index = fact_of(gather.input(1));
  if (!index.value || !index.contents || index.contents->size() != 1 || index.rank() > 1)
    return std::nullopt;
  const Dim& given = index.contents->front();
  const Dim start = given.offset() < 0 ? given + (*fact_of(gather.input(0)).dims)[axis] : given;
  return Section{gather.input(0), axis, start, start + 1, index.rank() == 0};
}

std::optional<Section> of_squeeze(const Node& squeeze) {
  const Node* inner = squeeze.input(0)->producer();
  const auto axes = shape::constant_parameter(squeeze, "axes");
  if (inner == nullptr || inner->is("Squeeze") || !axes || axes->size() != 1) return std::nullopt;
  auto section = as_section(*squeeze.input(0));
  if (!section || section->drops_axis || section->end - section->start != 1 ||
      shape::normalize_axis(axes->front(), fact_of(squeeze.input(0)).rank()) != section->axis) {
    return std::nullopt;
  }
  section->drops_axis = true;
  return section;
}

}  // namespace

std::optional<Section> as_section(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr || node->has_attribute_reference() || !fact_of(node->input(0)).has_rank()) {
    return std::nullopt;
  }
  if (node->is("Slice")) return of_slice(*node);
  if (node->is("Squeeze")) return of_squeeze(*node);
  if (!node->is("Split") && !node->is("Gather")) return std::nullopt;
  const auto axis =
      shape::normalize_axis(node->get<int64_t>("axis", 0), fact_of(node->input(0)).rank());
  if (!axis) return std::nullopt;
  return node->is("Split") ? of_split(*node, *axis, value.index()) : of_gather(*node, *axis);
}

}  // namespace onnx_rewrite::passes
