#include "passes/simplify/exactness_guard.h"

#include <algorithm>

#include "ir/fact.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes {
namespace {

using rewrite::Exactness;

bool may_be_float(const Value* value) {
  const DataType type = fact_of(value).type;
  return value != nullptr && (is_float(type) || type == DataType::Undefined);
}

bool computes_nothing(const Node& node) {
  return std::ranges::none_of(node.inputs(), may_be_float) ||
         schema::has_trait(node, schema::kCopying | schema::kReadsOnlyShape);
}

/// Whether every runtime would compute what we have.
bool is_precomputed_exactly(const Node& node) {
  // An operand that is still no constant was itself held back.
  const auto is_held_back = [](const Value* input) {
    return may_be_float(input) && !input->is_constant();
  };
  return (computes_nothing(node) ||
          schema::has_trait(node, schema::kCorrectlyRounded | schema::kComparison)) &&
         (std::ranges::none_of(node.outputs(), may_be_float) ||
          std::ranges::none_of(node.inputs(), is_held_back));
}

/// The nodes whose float arithmetic the edit may change.
std::vector<const Node*> rounded_otherwise(rewrite::Edit& edit, Exactness exactness) {
  if (exactness == Exactness::Exact) return {};
  if (exactness == Exactness::Precomputed) {
    if (is_precomputed_exactly(edit.root())) return {};
    return {&edit.root()};
  }
  std::vector<const Node*> nodes(edit.new_nodes().begin(), edit.new_nodes().end());
  std::ranges::copy(edit.balance().freed_nodes, back_inserter(nodes));
  std::erase_if(nodes, [](const Node* node) { return computes_nothing(*node); });
  return nodes;
}

}  // namespace

ExactnessGuard::ExactnessGuard(rewrite::Rewriter& rewriter, const Catalog& catalog,
                               ExactnessOptions options)
    : rewriter_(rewriter),
      options_(std::move(options)),
      hazards_(find_rounding_hazards(rewriter.model(), options_.lowers)),
      next_veto_(std::exchange(rewriter.veto, std::bind_front(&ExactnessGuard::veto, this))) {
  for (const Catalog::Entry& entry : catalog.entries()) {
    declarations_[entry.name] = {entry.exactness, entry.kind == Catalog::Kind::Lowering};
  }
}

std::string_view ExactnessGuard::objection_at(const Node& node, Declaration declared) const {
  if (options_.everywhere) return "it is not exact";
  const bool regroups = declared.exactness == Exactness::Inexact;
  // Without its lowerings a model does not run at all, so they yield only to the sizes.
  const auto& before_steps = declared.is_lowering ? hazards_.on_sizes : hazards_.before_steps;
  if (regroups && before_steps.contains(node.origin)) {
    return "it is not exact, and a rounding could tip a Floor, a comparison or a size further on";
  }
  if (declared.is_lowering) return {};
  if (options_.before_quantizers && hazards_.before_quantizers.contains(node.origin)) {
    return "it is not exact, and a quantiser further on would amplify the rounding";
  }
  if (options_.origins.contains(node.origin)) {
    return "it is not exact, and verification saw the rounding grow further on";
  }
  return {};
}

std::string_view ExactnessGuard::veto(rewrite::Edit& edit) {
  const Declaration declared = declarations_.find(rewriter_.current())->second;
  const std::vector<const Node*> nodes = rounded_otherwise(edit, declared.exactness);
  for (const Node* node : nodes) {
    if (const auto objection = objection_at(*node, declared); !objection.empty()) {
      vetoed_.insert(node->origin);
      return objection;
    }
  }
  const std::string_view objection = next_veto_ ? next_veto_(edit) : std::string_view();
  if (objection.empty() && !nodes.empty()) inexact_edits_.push_back(rewriter_.journal().size());
  return objection;
}

bool ExactnessGuard::reconsider() {
  if (vetoed_.empty() || options_.everywhere) return false;
  const RoundingHazards left = find_rounding_hazards(rewriter_.model(), options_.lowers);
  bool frees_a_node = false;
  for (const auto kind : {&RoundingHazards::on_sizes, &RoundingHazards::before_steps,
                          &RoundingHazards::before_quantizers}) {
    std::erase_if(hazards_.*kind, [&](Id origin) {
      const bool is_gone = !(left.*kind).contains(origin);
      frees_a_node = frees_a_node || (is_gone && vetoed_.contains(origin));
      return is_gone;
    });
  }
  return frees_a_node;
}

void ExactnessGuard::mark_inexact_edits(Journal& journal) const {
  for (const size_t position : inexact_edits_) journal[position].is_exact = false;
}

}  // namespace onnx_rewrite::passes
