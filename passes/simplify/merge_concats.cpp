#include <algorithm>

#include "passes/simplify/passes.h"
#include "passes/simplify/sections.h"
#include "rewrite/edit.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int64_t kMaxGatheredAxis = 256;
/// A longer nest is left to its outermost Concat, since joining it step by step costs its square.
constexpr size_t kMaxStepwiseParts = 64;

bool concatenates_along(const Node* node, size_t axis, int64_t rank) {
  return node != nullptr && node->is("Concat") && !node->has_attribute_reference() &&
         shape::normalize_axis(node->get<int64_t>("axis", 1), rank) == axis;
}

/// Whether the value is a Concat's result that nothing but another Concat reads.
bool is_nested(const Value& value, size_t axis, int64_t rank) {
  if (value.uses().size() != 1) return false;
  const Node* outer = value.uses().front().node;
  return concatenates_along(value.producer(), axis, rank) &&
         concatenates_along(outer, axis, rank) && &outer->graph() == &value.graph();
}

/// The parts without empty ones, and with nested Concats spelled out. None if that has to wait.
Values flattened_parts(const Node& concat, size_t axis) {
  const int64_t rank = fact_of(concat.output()).rank();
  const bool may_wait = is_nested(*concat.output(), axis, rank);
  Values parts;
  Values pending(concat.inputs().rbegin(), concat.inputs().rend());
  for (size_t steps = 0; !pending.empty(); ++steps) {
    if (may_wait && steps > kMaxStepwiseParts) return {};
    Value* part = pending.back();
    pending.pop_back();
    const Fact& fact = fact_of(part);
    if (part != nullptr && is_nested(*part, axis, rank)) {
      const Values& inner = part->producer()->inputs();
      pending.insert(pending.end(), inner.rbegin(), inner.rend());
    } else if (!fact.has_rank() || fact.rank() != rank || (*fact.dims)[axis] != 0) {
      parts.push_back(part);
    }
  }
  return parts;
}

/// The ranges that the parts are of one value, with adjacent ones joined; none if they aren't.
std::vector<Section> joined_sections(const Values& parts, size_t axis) {
  std::vector<Section> sections;
  for (const Value* part : parts) {
    const auto section = as_section(*part);
    if (!section || section->drops_axis || section->axis != axis) return {};
    if (!sections.empty() && sections.back().whole != section->whole) return {};
    if (!sections.empty() && sections.back().end == section->start) {
      sections.back().end = section->end;
    } else {
      sections.push_back(*section);
    }
  }
  return sections;
}

Value* from_sections(rewrite::Edit& edit, const std::vector<Section>& sections) {
  const Section& first = sections.front();
  const Dims& dims = *fact_of(first.whole).dims;
  const auto axis = static_cast<int64_t>(first.axis);
  if (sections.size() == 1 && first.start == 0 && first.end == dims[first.axis]) return first.whole;

  Ints positions;
  for (const Section& section : sections) {
    const auto range = as_constants(Dims{section.start, section.end});
    if (!range || !provably_le(section.end, dims[first.axis])) return nullptr;
    if (sections.size() == 1) {
      return edit.add(
          "Slice", {first.whole},
          {{"starts", Ints{(*range)[0]}}, {"ends", Ints{(*range)[1]}}, {"axes", Ints{axis}}});
    }
    for (int64_t at = (*range)[0]; at < (*range)[1]; ++at) {
      if (std::ssize(positions) == kMaxGatheredAxis) return nullptr;
      positions.push_back(at);
    }
  }
  // A roll, say. Along the last axis, single elements would be gathered one by one.
  if (first.axis + 1 == dims.size()) return nullptr;
  return edit.add("Gather", {first.whole, edit.ints(positions)}, {{"axis", axis}});
}

}  // namespace

Outcome merge_concats(Node& node, Rewriter& rewriter) {
  const Fact& result = fact_of(node.output());
  const auto has_same_rank = [&](const Value* part) {
    return fact_of(part).has_rank() && fact_of(part).rank() == result.rank();
  };
  if (!result.has_rank() || !std::ranges::all_of(node.inputs(), has_same_rank)) return {};
  const auto axis = shape::normalize_axis(node.get<int64_t>("axis", 1), result.rank());
  if (!axis) return {};

  rewrite::Edit edit(rewriter, node);
  const Values parts = flattened_parts(node, *axis);
  if (!parts.empty() && parts != node.inputs())
    return edit.replace(edit.add_like(node, parts).output());

  const std::vector<Section> sections = joined_sections(node.inputs(), *axis);
  Value* joined = sections.empty() ? nullptr : from_sections(edit, sections);
  if (joined == nullptr) return {};
  edit.substitute(node.output(), joined);
  return edit.balance().saved_nodes() > 0 ? edit.commit() : declined("the parts have other users");
}

}  // namespace onnx_rewrite::passes
