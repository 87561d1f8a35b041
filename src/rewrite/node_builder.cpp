#include "rewrite/node_builder.h"

#include "ir/fact.h"
#include "ops/convert.h"
#include "shape/infer.h"

namespace onnx_rewrite::rewrite {

Value* NodeBuilder::constant(Tensor data) {
  Value& value = graph_.add_constant({}, std::move(data));
  if (model_ != nullptr) shape::infer_constant(value);
  return constants_.emplace_back(&value);
}

Value* NodeBuilder::scalar(double value, DataType type) {
  return constant(ops::convert(Tensor::scalar(value), type));
}

Node& NodeBuilder::create(const std::string& op_type, const Values& inputs, Attributes attributes,
                          size_t outputs, const std::string& domain, int opset) {
  Node& node = *nodes_.emplace_back(&graph_.add_node(op_type, inputs, domain));
  node.attributes = std::move(attributes);
  node.origin = origin_;
  if (opset != 0) node.opset = opset;
  for (size_t index = 0; index < outputs; ++index) graph_.add_result(node);
  if (model_ != nullptr && outputs > 0) shape::infer_node(node, *model_);
  return node;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): subclasses change their copy
Value* NodeBuilder::add(const std::string& op_type, Values inputs, Attributes attributes) {
  return create(op_type, inputs, std::move(attributes), 1).output();
}

Value* NodeBuilder::cast(Value* value, DataType type) {
  if (fact_of(value).type == type) return value;
  return add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* NodeBuilder::concat(const Values& parts, size_t axis) {
  if (parts.size() == 1) return parts.front();
  return add("Concat", parts, {{"axis", static_cast<int64_t>(axis)}});
}

}  // namespace onnx_rewrite::rewrite
