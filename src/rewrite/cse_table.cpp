#include "rewrite/cse_table.h"

#include <xxhash.h>

#include <algorithm>

#include "rewrite/folding.h"
#include "schema/traits.h"

namespace onnx_rewrite::rewrite {
namespace {

template <typename Range>
uint64_t hash_range(const Range& range, uint64_t seed) {
  const auto bytes = std::as_bytes(std::span(range));
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t hash_of(const Attribute& attribute) {
  const uint64_t seed = hash_range(attribute.name, 0);
  return std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          return hash_range(std::span(&value, 1), seed);
        } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Ints> ||
                             std::is_same_v<T, Floats>) {
          return hash_range(value, seed);
        } else if constexpr (std::is_same_v<T, Tensor>) {
          return seed ^ fingerprint(value);
        } else {
          return seed;
        }
      },
      attribute.value);
}

uint64_t hash_of(const Node& node) {
  std::vector<uint64_t> parts;
  for (const Value* input : node.inputs()) parts.push_back(input != nullptr ? input->id() : 0);
  if (commutes(node)) std::ranges::sort(parts);
  // A sum, since attributes come in any order.
  uint64_t rest = node.outputs().size();
  for (const Attribute& attribute : node.attributes) rest += hash_of(attribute);
  return hash_range(parts, hash_range(node.op_type, hash_range(node.domain, rest)));
}

}  // namespace

bool comes_first(const Node& a, const Node& b) {
  return std::pair(a.origin, a.id()) < std::pair(b.origin, b.id());
}

bool commutes(const Node& node) {
  // Before opset 7 only the second operand could be broadcast.
  return node.opset >= 7 && node.inputs().size() == 2 &&
         schema::has_trait(node, schema::kCommutative);
}

void CseTable::add(const Node& node, uint64_t hash) {
  const Node*& first = first_[{hash, &node.graph()}];
  if (first == nullptr || first->erased() || comes_first(node, *first)) first = &node;
}

std::vector<const Node*> CseTable::candidates(const Node& node, const Value& shared) {
  if (indexed_.insert(&shared).second) {
    for (const Use& use : shared.uses()) {
      // A wide node may be among the users of thousands of values, or of one a thousand times.
      const bool is_new = use.node->inputs().size() <= 2 || hashed_.insert(use.node).second;
      if (is_new) add(*use.node, hash_of(*use.node));
    }
  }
  const uint64_t hash = hash_of(node);
  add(node, hash);
  std::vector<const Node*> found;
  for (const Node* inside = &node; inside != nullptr; inside = inside->graph().owner()) {
    const auto entry = first_.find({hash, &inside->graph()});
    if (entry != first_.end() && !entry->second->erased()) found.push_back(entry->second);
  }
  return found;
}

}  // namespace onnx_rewrite::rewrite
