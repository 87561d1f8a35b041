// Hoists a Transpose or a reshape over the region of layout-agnostic nodes above it, so that it
// meets the layout changes at the region's inputs. The edit is made only if it saves nodes.

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"
#include "schema/traits.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

constexpr size_t kMaxRegion = 48;

bool is_elementwise(const Node& node) {
  return node.opset >= 7 && schema::has_trait(node, schema::kElementwise);
}

bool is_axis_reduction(const Node& node) {
  return schema::has_trait(node, schema::kReduction) && node.get<int64_t>("keepdims", 1) == 1 &&
         shape::reduced_axes(node).has_value();
}

/// The inputs that have the axes of the result, as opposed to weights and parameters.
size_t data_inputs(const Node& node) {
  return schema::has_trait(node, schema::kBroadcasting) || node.is("Concat") ? node.inputs().size()
                                                                             : 1;
}

/// Moves the layout change at the root up through the nodes that don't mind it, to their inputs.
/// It is a Transpose, or a reshape that keeps the last axis and so only regroups rows.
class Hoist {
 public:
  Hoist(Node& root, Rewriter& rewriter)
      : root_(root),
        edit_(rewriter, root),
        before_(*fact_of(root.input(0)).dims),
        after_(*fact_of(root.output()).dims) {
    if (!root.is("Transpose")) return;
    for (int64_t axis = std::ssize(before_) - 1; axis >= 0; --axis) perm_.push_back(axis);
    perm_ = root.get<Ints>("perm", perm_);
  }

  Outcome run() {
    if (perm_.empty() && (before_.empty() || after_.empty() || before_.back() != after_.back()))
      return {};
    region_.insert(&root_);
    grow(root_.input(0));
    if (region_.size() == 1 || !has_layout_at_edge_) return {};
    Value* result = moved(root_.input(0));
    if (result == nullptr) return declined("an operand has no form in the other layout");
    edit_.substitute(root_.output(), result);
    return edit_.balance().saved_nodes() > 0 ? edit_.commit() : declined("it would save no node");
  }

 private:
  bool acts_on_last_axis(const Node& node) const {
    const int64_t last = std::ssize(before_) - 1;
    if (node.is("MatMul"))
      return fact_of(node.input(1)).has_rank() && fact_of(node.input(1)).rank() == 2;
    if (is_axis_reduction(node)) return shape::reduced_axes(node) == Ints{last};
    const bool has_axis = node.is("LayerNormalization") || node.is("RMSNormalization") ||
                          (node.is("Softmax") && node.opset >= 13);
    const auto is_row = [](const Value* weight) {
      return weight == nullptr || (fact_of(weight).has_rank() && fact_of(weight).rank() <= 1);
    };
    const auto axis = has_axis ? node.get<int64_t>("axis", -1) : 0;
    return has_axis && (axis == -1 || axis == last) && is_row(node.input(1)) &&
           is_row(node.input(2));
  }

  bool can_pass(const Node& node) const {
    const Fact& result = fact_of(node.output());
    if (!node.domain.empty() || &node.graph() != &root_.graph() || node.outputs().size() != 1 ||
        node.has_attribute_reference() || !result.has_rank() ||
        result.dims->size() != before_.size()) {
      return false;
    }
    if (perm_.empty()) return has_rows(result) && (is_elementwise(node) || acts_on_last_axis(node));
    if (is_elementwise(node) || node.is("Concat")) return true;
    // Runtimes are fast along the last axis only, so work on that one stays there.
    return perm_.back() == std::ssize(perm_) - 1 && acts_on_last_axis(node);
  }

  bool has_rows(const Fact& fact) const {
    return fact.dims->size() == before_.size() &&
           std::equal(before_.begin(), before_.end() - 1, fact.dims->begin());
  }

  /// A node joins once all its users have, so the old region dies whole.
  void grow(const Value* value) {
    const Node* node = value != nullptr ? value->producer() : nullptr;
    if (node == nullptr || region_.contains(node)) return;
    has_layout_at_edge_ = has_layout_at_edge_ || is_layout(node);
    const auto is_inside = [&](const Use& use) {
      return region_.contains(use.node) && use.index < data_inputs(*use.node);
    };
    if (region_.size() == kMaxRegion || !can_pass(*node) ||
        !std::ranges::all_of(value->uses(), is_inside))
      return;
    region_.insert(node);
    for (size_t index = 0; index < data_inputs(*node); ++index) grow(node->input(index));
  }

  Value* transposed(Value* value) {
    const Fact& fact = fact_of(value);
    const Node* producer = value->producer();
    if (product(*fact.dims) == 1) return value;
    Ints perm = perm_;
    if (fact.dims->size() < perm_.size()) {
      Dims padded(perm_.size() - fact.dims->size(), 1);
      padded.insert(padded.end(), fact.dims->begin(), fact.dims->end());
      if (fact.rank() == 1 && perm_.back() == std::ssize(perm_) - 1) return value;
      value = reshape_to(edit_, value, padded);
    } else if (is_layout(producer) && producer->find<Ints>("perm") != nullptr) {
      for (int64_t& axis : perm) axis = producer->get<Ints>("perm")[axis];
      value = producer->input(0);
    }
    if (std::ranges::is_sorted(perm)) return value;
    return edit_.add("Transpose", {value}, {{"perm", perm}});
  }

  Value* regrouped(Value* value) {
    const Fact& fact = fact_of(value);
    if (fact.rank() <= 1 && before_.size() > 1) return value;
    if (!has_rows(fact)) return nullptr;
    Dims dims = after_;
    dims.back() = fact.dims->back();
    const Node* producer = value->producer();
    return reshape_to(edit_, is_reshaping(producer) ? producer->input(0) : value, dims);
  }

  Attributes moved_axes(const Node& node) const {
    if (node.is("Concat")) {
      const auto axis = shape::normalize_axis(node.get<int64_t>("axis", 1), std::ssize(perm_));
      return {{"axis", std::ranges::find(perm_, axis.value_or(0)) - perm_.begin()}};
    }
    if (is_axis_reduction(node))
      return {{"axes", Ints{node.opset >= 11 ? -1 : std::ssize(after_) - 1}}};
    if (node.find<int64_t>("axis") != nullptr) return {{"axis", int64_t{-1}}};
    return {};
  }

  Value* moved(Value* value) {
    if (const auto known = moved_.find(value); known != moved_.end()) return known->second;
    const Node* node = value->producer();
    if (!fact_of(value).has_rank()) return nullptr;
    if (!region_.contains(node))
      return moved_[value] = perm_.empty() ? regrouped(value) : transposed(value);
    Values inputs = node->inputs();
    for (size_t index = 0; index < data_inputs(*node); ++index) {
      if (inputs[index] != nullptr) inputs[index] = moved(inputs[index]);
      if (inputs[index] == nullptr) return nullptr;
    }
    return moved_[value] = edit_.add_like(*node, inputs, moved_axes(*node)).output();
  }

  Node& root_;
  rewrite::Edit edit_;
  Dims before_;
  Dims after_;
  /// Empty for a reshape.
  Ints perm_;
  std::unordered_set<const Node*> region_;
  bool has_layout_at_edge_ = false;
  std::unordered_map<const Value*, Value*> moved_;
};

}  // namespace

Outcome cancel_layouts(Node& node, Rewriter& rewriter) {
  if (!is_layout(&node) || !fact_of(node.input(0)).has_rank() || !fact_of(node.output()).has_rank())
    return {};
  return Hoist(node, rewriter).run();
}

}  // namespace onnx_rewrite::passes
