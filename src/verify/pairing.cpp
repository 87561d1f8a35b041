#include "verify/pairing.h"

#include <algorithm>
#include <ranges>

namespace onnx_rewrite::verify {
namespace {

/// Keeps a long chain of replacements linear. A forgotten pair costs time, never a wrong verdict.
constexpr size_t kMaxReplacements = 4;

}  // namespace

Pairing::Pairing(const Model& rewritten, const Journal& journal)
    : values_(*rewritten.last_id + 1), nodes_(*rewritten.last_id + 1) {
  const auto note_reads = [&](const Node& node) {
    for (const Value* value : node.inputs()) {
      if (value != nullptr) values_.at(value->id()) = value;
    }
  };
  for (Graph* root : rewritten.roots()) {
    for_each_graph(*root, [&](const Graph& graph) {
      note_reads(graph.sink());
      for (const Node* node : graph.nodes()) {
        nodes_.at(node->id()) = node;
        note_reads(*node);
      }
    });
  }

  // Backwards, so that whatever later replaced `to` is known already.
  for (const JournalEntry& entry : std::views::reverse(journal)) {
    for (const auto [from, to] : std::views::reverse(entry.replacements)) {
      std::vector<const Value*> found;
      if (const auto later = replacements_.find(to); later != replacements_.end()) {
        found = later->second;
      }
      if (const Value* value = value_in_use(to)) found.push_back(value);
      std::vector<const Value*>& known = replacements_[from];
      for (const Value* value : found) {
        if (known.size() < kMaxReplacements && std::ranges::find(known, value) == known.end()) {
          known.push_back(value);
        }
      }
    }
  }
}

const Value* Pairing::value_in_use(Id id) const {
  return id < values_.size() ? values_[id] : nullptr;
}

std::vector<const Value*> Pairing::replacements_of(const Value& original) const {
  std::vector<const Value*> found;
  if (const auto entry = replacements_.find(original.id()); entry != replacements_.end()) {
    found = entry->second;
  }
  if (const Value* itself = value_in_use(original.id())) found.push_back(itself);
  return found;
}

const Node* Pairing::same_id(const Node& original) const {
  return original.id() < nodes_.size() ? nodes_[original.id()] : nullptr;
}

}  // namespace onnx_rewrite::verify
