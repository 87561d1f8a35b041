#include <cctype>
#include <string>

#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops::numeric {
namespace {

CastOptions options_of(const Node& node) {
  return {.saturate = flag(node, "saturate", true),
          .rounding =
              option<CastOptions::Rounding>(node, "round_mode", "up", {"up", "down", "nearest"})};
}

DataType target_of(const Node& node) {
  const Attribute* to = find_attribute(node.attributes, "to");
  if (to == nullptr || !std::holds_alternative<std::string>(to->value)) {
    return type_attribute(node, "to", DataType::Undefined);
  }
  // Before opset 6 the type goes by its name in TensorProto.
  std::string name = std::get<std::string>(to->value);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::optional<DataType> type = data_type_named(name);
  if (!type) fail(node, "{:?} does not name an element type", name);
  return *type;
}

Data run_cast(const Call& call) {
  return {convert(call.tensor(0), target_of(call.node), options_of(call.node))};
}

Data run_cast_like(const Call& call) {
  return {convert(call.tensor(0), call.tensor(1).type(), options_of(call.node))};
}

}  // namespace

std::vector<OpDef> cast_kernels() {
  return {
      {"Cast", run_cast},
      {.op_type = "CastLike", .run = run_cast_like, .takes_deferred = true},
  };
}

}  // namespace onnx_rewrite::ops::numeric
