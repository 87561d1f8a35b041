#include <algorithm>

#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/sections.h"
#include "passes/simplify/sized_split.h"
#include "shape/infer.h"

namespace onnx_rewrite::passes {
namespace {

constexpr size_t kMaxUsers = 256;

struct Part {
  Value* value;
  Section section;
};

/// The value, or the Squeeze that is its only user and drops its axis.
std::optional<Part> part_of(Value* value, const Model& model) {
  const auto section =
      value != nullptr && !value->uses().empty() ? as_section(*value) : std::nullopt;
  if (!section) return std::nullopt;
  const Node* user = value->uses().front().node;
  if (value->uses().size() == 1 && user->is("Squeeze") && &user->graph() == &value->graph()) {
    shape::infer_node(*user, model);
    if (const auto squeezed = as_section(*user->output())) return Part{user->output(), *squeezed};
  }
  return Part{value, *section};
}

/// The parts that tile the axis of `whole` from its start, in order; none unless they cover it.
std::vector<Part> tiling(const Node& node, const Section& own, const Model& model) {
  std::vector<Part> candidates;
  for (const Use& use : own.whole->uses()) {
    const Node& user = *use.node;
    if (use.index != 0 || &user.graph() != &node.graph() ||
        !(user.is("Slice") || user.is("Gather") || user.is("Split"))) {
      continue;
    }
    // The sweep may not have come to this one yet.
    shape::infer_node(user, model);
    for (Value* output : user.outputs()) {
      const auto part = part_of(output, model);
      if (part && part->section.axis == own.axis) candidates.push_back(*part);
    }
  }
  std::ranges::sort(candidates, {}, [](const Part& part) { return part.value->id(); });

  std::vector<Part> parts;
  const Dim& size = (*fact_of(own.whole).dims)[own.axis];
  for (Dim position = 0; position != size;) {
    const auto next = std::ranges::find_if(candidates, [&](const Part& part) {
      const auto length = (part.section.end - part.section.start).constant();
      return part.section.start == position && length && *length > 0;
    });
    if (next == candidates.end()) return {};
    parts.push_back(*next);
    position = next->section.end;
  }
  return parts;
}

Outcome commit_split(rewrite::Edit& edit, const std::vector<Part>& parts, Value* whole, size_t axis,
                     const Ints& sizes) {
  const Node& split = add_sized_split(edit, whole, static_cast<int64_t>(axis), sizes);
  for (size_t index = 0; index < parts.size(); ++index) {
    Value* part = reshape_to(edit, split.output(index), *fact_of(parts[index].value).dims);
    if (part == nullptr) return declined("a part's shape can't be restored");
    edit.substitute(parts[index].value, part);
  }
  return edit.balance().saved_nodes() > 0 ? edit.commit() : declined("it would save no node");
}

/// Attention unpacks its queries, keys and values from an axis that a Reshape made just for that.
/// Left merged with the axis after it, the heads, it can be split with nothing to squeeze.
Outcome split_merged_axis(Node& node, const std::vector<Part>& parts, Rewriter& rewriter) {
  const Section& first = parts.front().section;
  const Node* transpose = first.whole->producer();
  const auto drops_axis = [](const Part& part) { return part.section.drops_axis; };
  if (!is_layout(transpose) || transpose->find<Ints>("perm") == nullptr ||
      !is_reshaping(transpose->input(0)->producer()) || !std::ranges::all_of(parts, drops_axis)) {
    return {};
  }
  Ints perm = transpose->get<Ints>("perm");
  const int64_t packed = perm[first.axis];
  const Fact& unpacked = fact_of(transpose->input(0));
  if (!unpacked.has_rank() || packed + 1 == unpacked.rank()) return {};
  Dims dims = *unpacked.dims;
  const auto heads = dims[packed + 1].constant();
  if (!heads || *heads == 0) return {};
  dims[packed + 1] = dims[packed + 1] * dims[packed];
  dims.erase(dims.begin() + packed);
  std::erase(perm, packed);
  for (int64_t& axis : perm) axis -= axis > packed ? 1 : 0;

  rewrite::Edit edit(rewriter, node);
  Value* merged = reshape_to(edit, transpose->input(0)->producer()->input(0), dims);
  if (merged == nullptr) return {};
  const auto axis = static_cast<size_t>(std::ranges::find(perm, packed) - perm.begin());
  return commit_split(edit, parts, edit.add("Transpose", {merged}, {{"perm", perm}}), axis,
                      Ints(parts.size(), *heads));
}

}  // namespace

Outcome merge_into_split(Node& node, Rewriter& rewriter) {
  const auto own = node.output() != nullptr ? as_section(*node.output()) : std::nullopt;
  if (!own || own->start != 0 || own->whole->uses().size() > kMaxUsers) return {};
  const std::vector<Part> parts = tiling(node, *own, rewriter.model());
  if (parts.size() < 2) return declined("the parts don't cover the axis");
  if (split_merged_axis(node, parts, rewriter)) return {true};

  Ints sizes;
  for (const Part& part : parts) sizes.push_back((part.section.end - part.section.start).offset());
  rewrite::Edit edit(rewriter, node);
  return commit_split(edit, parts, own->whole, own->axis, sizes);
}

}  // namespace onnx_rewrite::passes
