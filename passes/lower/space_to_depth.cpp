// A detector's stem stacks every phase of an image, x[..., 0::2, 0::2], x[..., 1::2, 0::2] and so
// on, along the channels. That is a SpaceToDepth with the phases in another order, which the
// weights of a Conv behind it can absorb.

#include <algorithm>

#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// The pixels of `image` whose row and column leave these remainders.
struct Phase {
  Value* image;
  int64_t row = -1;
  int64_t column = -1;
};

/// Follows Slices back until both the rows and the columns have been thinned out by `block`.
std::optional<Phase> phase_of(Value* part, int64_t block) {
  Phase phase = {part};
  // One Slice may do both.
  for (int slices = 0; slices < 2 && std::min(phase.row, phase.column) < 0; ++slices) {
    const Node* slice = phase.image->producer();
    if (slice == nullptr || !slice->is("Slice")) return std::nullopt;
    phase.image = slice->input(0);
    const auto cuts = shape::sliced_axes(*slice);
    if (!cuts || fact_of(phase.image).rank() != 4) return std::nullopt;
    for (const shape::SlicedAxis& cut : *cuts) {
      const Dim& size = (*fact_of(phase.image).dims)[cut.axis];
      if (!cut.start || !cut.end || *cut.end != size) return std::nullopt;
      if (cut.step == 1 && *cut.start == 0) continue;
      int64_t& remainder = cut.axis == 2 ? phase.row : phase.column;
      if (cut.axis < 2 || cut.step != block || remainder >= 0) return std::nullopt;
      remainder = 0;
      while (remainder < block && min(remainder, size) != *cut.start) ++remainder;
      if (remainder == block) return std::nullopt;
    }
  }
  return std::min(phase.row, phase.column) >= 0 ? std::optional(phase) : std::nullopt;
}

/// The Concat that a Slice leads to, directly or through one more.
Node* stack_after(const Node& slice, int hops = 2) {
  if (hops == 0 || slice.output() == nullptr) return nullptr;
  for (const Use& use : slice.output()->uses()) {
    if (&use.node->graph() != &slice.graph()) continue;
    if (use.node->is("Concat")) return use.node;
    Node* further = use.node->is("Slice") ? stack_after(*use.node, hops - 1) : nullptr;
    if (further != nullptr) return further;
  }
  return nullptr;
}

bool can_absorb_order(const Use& use, const Node& concat) {
  const Node& reader = *use.node;
  return reader.is("Conv") && use.index == 0 && &reader.graph() == &concat.graph() &&
         !reader.has_attribute_reference() && reader.get<int64_t>("group", 1) == 1 &&
         reader.input(1) != nullptr && reader.input(1)->is_constant();
}

}  // namespace

Outcome slices_by_space_to_depth(Node& node, Rewriter& rewriter) {
  const Node* concat = stack_after(node);
  if (concat == nullptr || concat->has_attribute_reference()) return {};
  const int64_t count = std::ssize(concat->inputs());
  int64_t block = 2;
  while (block * block < count) ++block;
  if (block * block != count || shape::normalize_axis(concat->get<int64_t>("axis", 1), 4) != 1) {
    return {};
  }
  // For each operand of the Concat, which of SpaceToDepth's groups of channels it is.
  Ints groups;
  Value* image = nullptr;
  for (Value* part : concat->inputs()) {
    const auto phase = part != nullptr ? phase_of(part, block) : std::nullopt;
    if (!phase || (image != nullptr && image != phase->image)) return {};
    image = phase->image;
    groups.push_back(phase->row * block + phase->column);
  }
  if (!std::ranges::is_permutation(groups, integers_between(0, count))) {
    return declined("a phase of the image is missing");
  }
  const auto channels = (*fact_of(image).dims)[1].constant();
  if (!channels || *channels > kMaxTableSize / count) return declined("its channels are dynamic");

  Builder build(rewriter, node);
  // The Concat runs only if all phases are equally large, so the block divides the image.
  build.allow_other_shapes();
  Value* stacked = build.add("SpaceToDepth", {image}, {{"blocksize", block}});
  if (std::ranges::is_sorted(groups)) {
    build.substitute(concat->output(), stacked);
    return build.commit();
  }
  const std::vector<Use> uses = concat->output()->uses();
  if (std::ranges::all_of(uses, [&](const Use& use) { return can_absorb_order(use, *concat); })) {
    Ints order(static_cast<size_t>(count * *channels));
    for (int64_t at = 0; at < std::ssize(order); ++at) {
      order[groups[at / *channels] * *channels + at % *channels] = at;
    }
    for (const Use& use : uses) {
      const Node& conv = *use.node;
      Value* weights = build.gather(conv.input(1), 1, order);
      build.substitute(conv.output(),
                       build.add_like(conv, {stacked, weights, conv.input(2)}).output());
    }
    return build.commit();
  }
  Values parts;
  for (const int64_t group : groups) {
    parts.push_back(build.slice(stacked, 1, group * *channels, (group + 1) * *channels));
  }
  build.substitute(concat->output(), build.concat(parts, 1));
  return build.commit();
}

}  // namespace onnx_rewrite::passes::lowering
