// The symbols for the dynamic axes of the model's inputs, and their bounds.

#include <algorithm>
#include <map>

#include "shape/infer.h"
#include "shape/rule.h"

namespace onnx_rewrite::shape {

void infer_inputs(const Model& model, const Assumptions& assumptions) {
  const Values& inputs = model.graph->inputs();
  const auto shared_name = [&](const Axis& axis) {
    const bool shared =
        axis.has_meaningful_name() && !assumptions.unequal_names.contains(axis.name);
    return shared ? axis.name : std::string();
  };
  const auto for_each_dynamic_axis = [&](const auto& visit) {
    for (const Value* value : inputs) {
      if (value->declared.kind != TypeKind::Tensor || !value->declared.shape) continue;
      for (size_t index = 0; index < value->declared.shape->size(); ++index) {
        const Axis& axis = (*value->declared.shape)[index];
        if (!axis.is_static()) visit(value, index, shared_name(axis));
      }
    }
  };

  std::map<std::string, uint64_t> key_by_name;
  std::map<uint64_t, uint64_t> key_by_axis;
  for_each_dynamic_axis([&](const Value* value, size_t axis, const std::string& name) {
    const uint64_t own = symbol_key(value, axis);
    key_by_axis[own] = name.empty() ? own : key_by_name.try_emplace(name, own).first->second;
  });

  std::map<const Value*, Fact> facts;
  for (const Value* value : inputs) facts[value] = fact_of_type(value->declared, *value);
  for_each_dynamic_axis([&](const Value* value, size_t axis, const std::string& name) {
    const uint64_t key = key_by_axis[symbol_key(value, axis)];
    (*facts[value].dims)[axis] =
        Dim(Atom{.kind = Atom::Kind::InputSize,
                 .key = key,
                 .name = name,
                 .bounds = {assumptions.empty_axes.contains(key) ? 0 : 1, kMaxAxisSize}});
  });
  for (Value* value : inputs) value->fact = std::make_shared<const Fact>(std::move(facts[value]));
}

}  // namespace onnx_rewrite::shape
