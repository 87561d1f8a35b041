#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "ir/fact.h"
#include "rewrite/node_builder.h"
#include "rewrite/rewriter.h"

namespace onnx_rewrite::rewrite {

/// What committing an edit would come to.
struct Balance {
  /// What nothing would need any more.
  std::vector<Node*> freed_nodes;
  Values freed_constants;
  size_t added_nodes = 0;
  int64_t constant_growth = 0;

  int64_t saved_nodes() const {
    return std::ssize(freed_nodes) - static_cast<int64_t>(added_nodes);
  }
};

/// One change to the graph, at one node. Build the new values, say what they replace, and commit;
/// an edit that is dropped or declined leaves no trace. A step that is not possible gives a
/// placeholder, and commit() then declines with the reason.
///
/// A commit needs each replacement to have the type and shape of what it replaces, each new node
/// to be valid at the model's opset, and the constants to fit the size budget.
class Edit : public NodeBuilder {
 public:
  Edit(Rewriter& rewriter, Node& root);
  ~Edit() override;

  Node& root() const { return root_; }

  using NodeBuilder::add;
  Value* scalar(double value, DataType type) override;

  /// Gives a constant if all inputs are constant; 16-bit floats are then rounded only at the end of
  /// a chain. Parameters (see shape/parameters.h) go in `attributes` at every opset.
  Value* add(const std::string& op_type, Values inputs, Attributes attributes) override;
  /// Never folds.
  Node& add_node(const std::string& op_type, Values inputs, Attributes attributes, size_t outputs,
                 const std::string& domain = {});
  /// An operator that ONNX does not define. Its domain is imported at `version` if it is not yet.
  Value* add_external(const std::string& domain, int version, const std::string& op_type,
                      Values inputs, Attributes attributes);
  /// A node like `model` over other inputs, with some attributes changed, or dropped if opaque.
  /// Parameters that are inputs carry over unless they are given.
  Node& add_like(const Node& model, Values inputs, const Attributes& changes = {});
  /// Copies a subgraph or a function's body in, and returns its outputs.
  Values inline_body(const Graph& body, const Values& arguments,
                     const std::optional<Attributes>& attributes = std::nullopt);
  /// Makes commit() decline.
  void refuse(std::string_view reason);

  void substitute(Value* from, Value* to);
  /// Each replaced value with its replacement.
  const std::vector<std::pair<Value*, Value*>>& substitutions() const { return substitutions_; }
  /// For repairs and conversions, which change types or shapes on purpose, and for passes that
  /// have a better proof than inference gives.
  void allow_other_shapes() { checks_shapes_ = false; }
  /// Drops the new nodes that the substitutions don't need, so build nothing after it.
  const Balance& balance();
  Outcome commit();

  /// Substitutes the root's outputs, and commits.
  Outcome replace(Value* replacement) { return replace(Values{replacement}); }
  Outcome replace(const Values& replacements);

  /// Commits a change that `mutate` makes in place and that alters no value still in use, such as
  /// dropping an unused output of the root.
  Outcome amend(const std::function<void()>& mutate);

 private:
  void move_parameters(const std::string& op_type, Values& inputs, Attributes& attributes);
  Value* fold_now(const std::string& op_type, const Values& inputs, Attributes attributes);
  Value* widened(Value* value);
  Value* narrowed(Value* value);

  void drop_unneeded();
  void share_constants();
  std::string_view find_objection();
  void pass_on_names();
  void erase_freed(JournalEntry& entry);

  Rewriter& rewriter_;
  Node& root_;
  std::vector<std::pair<Value*, Value*>> substitutions_;
  /// Constants held in float32 on behalf of a narrower type.
  std::unordered_map<const Value*, DataType> narrow_types_;
  /// For each folded constant, the named ones of the model that it was computed from.
  std::unordered_map<const Value*, Values> sources_;
  std::unordered_set<const Node*> external_nodes_;
  std::optional<Balance> balance_;
  std::string_view refusal_;
  bool checks_shapes_ = true;
};

}  // namespace onnx_rewrite::rewrite
