#include "rewrite/constant_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace onnx_rewrite::rewrite {
namespace {

/// What a constant is to its reader, in PyTorch's words. Empty if there is no such word.
std::string_view role_of(const Use& use) {
  static constexpr auto kOfLayer =
      std::to_array<std::string_view>({"", "weight", "bias", "running_mean", "running_var"});
  const Node& reader = *use.node;
  if (is_any(reader, {"Add", "Sub"})) return "bias";
  if (is_any(reader, {"Div", "MatMul", "Mul"})) return "weight";
  const bool is_layer = is_any(reader, {"Conv", "ConvTranspose", "Gemm"}) ||
                        reader.op_type.ends_with("Normalization");
  return is_layer && use.index < kOfLayer.size() ? kOfLayer[use.index] : "";
}

enum class Fit : uint8_t { OtherRole, NoRole, SameRole, SameRoleAndOperator };

Fit fit_of(const Value& source, const Use& use) {
  Fit best = Fit::NoRole;
  for (const Use& old : source.uses()) {
    if (role_of(old).empty() || role_of(use).empty()) continue;
    if (role_of(old) != role_of(use)) {
      if (best == Fit::NoRole) best = Fit::OtherRole;
    } else {
      const bool is_alike = old.node->op_type == use.node->op_type;
      best = std::max(best, is_alike ? Fit::SameRoleAndOperator : Fit::SameRole);
    }
  }
  return best;
}

}  // namespace

std::string name_for_folded(const Value& constant, const Values& sources) {
  if (sources.empty() || constant.uses().empty()) return {};
  const Use& use = *constant.uses().begin();
  const Value* best = *std::ranges::max_element(sources, {}, [&](const Value* source) {
    return std::pair(source->data->count(), fit_of(*source, use));
  });
  if (fit_of(*best, use) != Fit::OtherRole) return best->name;
  const Node& reader = *use.node;
  const std::string& owner = reader.name.empty() ? reader.output()->name : reader.name;
  return fmt::format("{}{}{}", owner, owner.empty() ? "" : ".", role_of(use));
}

}  // namespace onnx_rewrite::rewrite
