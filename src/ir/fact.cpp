#include "ir/fact.h"

namespace onnx_rewrite {

std::optional<Ints> Fact::static_sizes() const {
  return dims ? as_constants(*dims) : std::nullopt;
}

const Fact& fact_of(const Value* value) {
  static const Fact kNothingKnown = {.kind = TypeKind::Unknown};
  return value != nullptr && value->fact ? *value->fact : kNothingKnown;
}

bool same_shape(const Fact& a, const Fact& b) {
  return a.has_rank() && a.dims == b.dims;
}

std::string describe(const Fact& fact) {
  std::string text(name_of(fact.type));
  if (fact.kind == TypeKind::Sequence) return "seq(" + text + ")";
  if (!fact.has_rank()) return text;
  text += "[";
  for (const Dim& dim : *fact.dims) text += (text.back() == '[' ? "" : ",") + describe(dim);
  return text + "]";
}

}  // namespace onnx_rewrite
