#include "passes/repair/repair_split_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/error.h"
#include "ir/order.h"
#include "passes/common/unused.h"
#include "rewrite/edit.h"
#include "schema/schema.h"
#include "shape/infer.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

struct Cut {
  Dims sizes;
  Dim total;
  /// By how much the sizes exceed the total.
  Dim excess;
};

std::string listed(const Dims& sizes) {
  Strings texts;
  for (const Dim& size : sizes) texts.push_back(describe(size));
  return fmt::format("({})", fmt::join(texts, ", "));
}

std::optional<Cut> provably_wrong_cut(const Node& node) {
  if (!node.is("Split") || node.has_attribute_reference() || node.opset > schema::newest_opset() ||
      std::ranges::none_of(node.outputs(), is_read)) {
    return std::nullopt;
  }
  const Fact& data = fact_of(node.input(0));
  const auto sizes = shape::symbolic_parameter(node, "split");
  if (!data.has_rank() || !sizes || sizes->empty()) return std::nullopt;
  const auto axis = shape::normalize_axis(node.get<int64_t>("axis", 0), data.rank());
  if (!axis) return std::nullopt;

  Cut cut = {*sizes, (*data.dims)[*axis], -(*data.dims)[*axis]};
  for (const Dim& size : *sizes) cut.excess = cut.excess + size;
  const bool is_wrong =
      provably_different(cut.excess, 0) || sizes->size() != node.outputs().size() ||
      std::ranges::any_of(*sizes, [](const Dim& size) { return provably_le(size, -1); });
  return is_wrong ? std::optional(cut) : std::nullopt;
}

/// torch.chunk rounds the parts up, and leaves the rest to the last.
bool overshoots_as_chunks(const Cut& cut) {
  const Dim chunk = ceil_div(cut.total, std::ssize(cut.sizes));
  return cut.sizes.size() > 1 && cut.excess.is_constant() && cut.excess.offset() > 0 &&
         std::ranges::count(cut.sizes.begin(), cut.sizes.end() - 1, chunk) + 1 ==
             std::ssize(cut.sizes) &&
         provably_le(cut.sizes.back(), chunk) && provably_le(1, cut.sizes.back() - cut.excess);
}

class SplitRepair {
 public:
  explicit SplitRepair(Model& model) : model_(model) {}

  Diagnostics run() {
    // A repair in a function shows only in its callers' facts, so those are looked at again.
    for (size_t known = 0;; known = repairs_.size()) {
      for (const Function& function : model_.functions) visit(*function.body, false);
      if (!model_.functions.empty() && repairs_.size() > known) shape::infer(model_);
      visit(*model_.graph, true);
      if (model_.functions.empty() || repairs_.size() == known) break;
      shape::infer(model_);
    }
    return std::move(repairs_);
  }

 private:
  void visit(Graph& graph, bool always_runs) {
    for (Node* node : topological_order(graph)) {
      if (node->erased()) continue;
      if (!repairs_.empty()) shape::infer_node(*node, model_);
      const size_t known = repairs_.size();
      for (Graph* body : node->subgraphs()) {
        visit(*body, always_runs && (node->is("Loop") || node->is("Scan")));
      }
      if (repairs_.size() > known) shape::infer_node(*node, model_);
      try {
        if (const auto cut = provably_wrong_cut(*node)) repair(*node, *cut, always_runs);
      } catch (const TooComplex&) {  // NOLINT(bugprone-empty-catch): nothing is proven
      }
    }
  }

  void repair(Node& node, const Cut& cut, bool always_runs) {
    const bool has_a_size_each = cut.sizes.size() == node.outputs().size();
    if (has_a_size_each && overshoots_as_chunks(cut)) {
      shorten_last_part(node, cut);
    } else if (always_runs && !has_a_size_each) {
      fail(node, "it has the sizes {} for {} outputs", listed(cut.sizes), node.outputs().size());
    } else if (always_runs) {
      fail(node, "an axis of size {} cannot be cut into {}", describe(cut.total),
           listed(cut.sizes));
    }
  }

  void shorten_last_part(Node& node, const Cut& cut) {
    Dims sizes = cut.sizes;
    sizes.back() = sizes.back() - cut.excess;
    std::string description = fmt::format("{} asked for {} of {}, and gets {}", describe(node),
                                          listed(cut.sizes), describe(cut.total), listed(sizes));
    const NodeLabel label = label_of(node);

    if (!rewriter_) rewriter_.emplace(model_, rewrite::Options());
    rewrite::Edit edit(*rewriter_, node);
    edit.allow_other_shapes();
    Values inputs = {node.input(0)};
    Attributes changes;
    if (const auto constants = as_constants(sizes)) {
      changes.push_back({"split", *constants});
    } else {
      Ints excess(sizes.size());
      excess.back() = cut.excess.offset();
      inputs.push_back(edit.add("Sub", {node.input(1), edit.ints(excess)}));
    }
    if (edit.replace(edit.add_like(node, inputs, changes).outputs())) {
      repairs_.push_back({Diagnostic::Kind::Shape, std::move(description), label, Fix()});
    }
  }

  Model& model_;
  std::optional<rewrite::Rewriter> rewriter_;
  Diagnostics repairs_;
};

}  // namespace

Diagnostics repair_split_sizes(Model& model) {
  return SplitRepair(model).run();
}

}  // namespace onnx_rewrite::passes
