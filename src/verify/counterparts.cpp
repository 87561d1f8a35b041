#include "verify/counterparts.h"

#include <algorithm>

#include "ir/clone.h"
#include "schema/schema.h"

namespace onnx_rewrite::verify {
namespace {

bool same_attribute(const Attribute& a, const Attribute& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  if (std::holds_alternative<Subgraph>(a.value)) return true;
  if (std::holds_alternative<std::vector<Subgraph>>(a.value)) return true;
  if (std::holds_alternative<OpaqueAttribute>(a.value)) return a.extras == b.extras;
  return identical(a.value, b.value);
}

Attributes attributes_seen(const Node& node, const Model& model) {
  const Function* function = model.functions.called_by(node);
  return function != nullptr ? attributes_of_call(node, *function) : node.attributes;
}

bool same_version(const Node& a, const Node& b) {
  // From one opset to the next, these gained nothing but types.
  if (a.opset == b.opset || is_any(a, {"If", "Loop"})) return true;
  if (a.is("Scan") && std::min(a.opset, b.opset) >= 9) return true;
  const schema::Operator* first = schema::find_operator(a.op_type, a.opset, a.domain);
  const schema::Operator* second = schema::find_operator(a.op_type, b.opset, a.domain);
  if (first == nullptr || second == nullptr) return first == second;
  return first->since == second->since;
}

bool same_signature(const Graph* a, const Graph* b) {
  return a->inputs().size() == b->inputs().size() && a->outputs().size() == b->outputs().size();
}

}  // namespace

std::vector<const Graph*> bodies_of(const Node& node, const Model& model) {
  if (const Function* function = model.functions.called_by(node)) return {function->body.get()};
  const std::vector<Graph*> subgraphs = node.subgraphs();
  return {subgraphs.begin(), subgraphs.end()};
}

const Node* find_counterpart(const Node& node, const Model& original, const Model& rewritten,
                             const Pairing& pairing) {
  const auto are_paired = [&](const Value* before, const Value* after) {
    if (before == nullptr || after == nullptr) return before == after;
    const std::vector<const Value*> replacements_of = pairing.replacements_of(*before);
    return std::ranges::find(replacements_of, after) != replacements_of.end();
  };
  const auto is_kept_or_dropped = [](const Value* before, const Value* after) {
    return after == nullptr || (before != nullptr && before->id() == after->id());
  };
  const Node* other = pairing.same_id(node);
  const bool is_counterpart =
      other != nullptr && other->op_type == node.op_type && other->domain == node.domain &&
      other->overload == node.overload && same_version(node, *other) &&
      std::ranges::equal(node.inputs(), other->inputs(), are_paired) &&
      std::ranges::equal(node.outputs(), other->outputs(), is_kept_or_dropped) &&
      std::ranges::equal(attributes_seen(node, original), attributes_seen(*other, rewritten),
                         same_attribute) &&
      std::ranges::equal(bodies_of(node, original), bodies_of(*other, rewritten), same_signature);
  return is_counterpart ? other : nullptr;
}

}  // namespace onnx_rewrite::verify
