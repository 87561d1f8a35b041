#pragma once

#include <unordered_map>
#include <vector>

#include "ir/journal.h"
#include "ir/model.h"

namespace onnx_rewrite::verify {

/// What the journal claims about the two models. Nothing here has been checked.
class Pairing {
 public:
  Pairing(const Model& rewritten, const Journal& journal);

  /// The values in use in the rewritten model that stand for `original`.
  std::vector<const Value*> replacements_of(const Value& original) const;
  /// The rewritten model's node with the same id, if there is one.
  const Node* same_id(const Node& original) const;

 private:
  const Value* value_in_use(Id id) const;

  std::vector<const Value*> values_;
  std::vector<const Node*> nodes_;
  std::unordered_map<Id, std::vector<const Value*>> replacements_;
};

}  // namespace onnx_rewrite::verify
