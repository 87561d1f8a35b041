#include "ir/type.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace onnx_rewrite {

bool Axis::has_meaningful_name() const {
  constexpr auto kPlaceholders = std::to_array<std::string_view>(
      {"", "?", "*", "_", "-1", "None", "none", "null", "unk", "unknown", "dynamic"});
  return !size && std::ranges::find(kPlaceholders, name) == kPlaceholders.end();
}

std::string describe(const Type& type) {
  if (type.kind == TypeKind::Sequence || type.kind == TypeKind::Optional) {
    return fmt::format("{}({})", type.kind == TypeKind::Sequence ? "seq" : "optional",
                       type.inner ? describe(*type.inner) : "?");
  }
  if (type.kind != TypeKind::Tensor) return "?";
  if (!type.shape) return std::string(name_of(type.element));
  std::vector<std::string> axes;
  for (const Axis& axis : *type.shape) {
    if (axis.size) {
      axes.push_back(std::to_string(*axis.size));
    } else {
      axes.push_back(axis.name.empty() ? "?" : axis.name);
    }
  }
  return fmt::format("{}[{}]", name_of(type.element), fmt::join(axes, ","));
}

}  // namespace onnx_rewrite
