#include "target/new_forms.h"

#include <algorithm>
#include <ranges>

namespace onnx_rewrite::target {
namespace {

/// The limits that name the node's operator.
auto limits_on(const Target& target, const Node& node) {
  const auto [first, last] = target.limits_by_operator.equal_range(node.op_type);
  return std::ranges::subrange(node.domain.empty() ? first : last, last) |
         std::views::transform([&](const auto& entry) { return &target.limits[entry.second]; });
}

/// Whether the pattern looks for this operator among the operands of its root.
bool has_operand(const rules::Pattern& pattern, const std::string& op_type) {
  return std::ranges::any_of(pattern.operands, [&](const rules::Pattern& inner) {
    if (pattern.kind == rules::Pattern::Kind::Choice) return has_operand(inner, op_type);
    return std::ranges::count(rules::roots_of(inner), op_type) > 0;
  });
}

/// Asks a copy of the reader, since the edit is not yet committed.
bool would_hold(const Limit& limit, const Use& use, Value* replacement,
                rewrite::Rewriter& rewriter) {
  Node& reader = *use.node;
  Values inputs = reader.inputs();
  std::ranges::replace(inputs, reader.input(use.index), replacement);
  rewrite::Edit scratch(rewriter, reader);
  return is_limited(limit, scratch.add_like(reader, inputs), rewriter);
}

}  // namespace

std::string_view limit_of_new_node(const Target& target, rewrite::Edit& edit,
                                   rewrite::Rewriter& rewriter) {
  for (Node* added : edit.new_nodes()) {
    // Copies from a body were in the model before.
    if (added->origin != edit.root().origin) continue;
    for (const Limit* limit : limits_on(target, *added)) {
      const auto holds_at = [&](Node* node) { return is_limited(*limit, *node, rewriter); };
      if (holds_at(added) && std::ranges::none_of(edit.balance().freed_nodes, holds_at)) {
        return limit->reason;
      }
    }
  }
  return {};
}

std::string_view limit_of_reader(const Target& target, rewrite::Edit& edit,
                                 rewrite::Rewriter& rewriter) {
  for (const auto& [from, to] : edit.substitutions()) {
    if (to->producer() == nullptr) continue;
    // A copy, since asking a limit adds and removes uses.
    for (const Use& use : std::vector(from->uses().begin(), from->uses().end())) {
      for (const Limit* limit : limits_on(target, *use.node)) {
        if (has_operand(limit->form.pattern, to->producer()->op_type) &&
            would_hold(*limit, use, to, rewriter) && !is_limited(*limit, *use.node, rewriter)) {
          return limit->reason;
        }
      }
    }
  }
  return {};
}

}  // namespace onnx_rewrite::target
