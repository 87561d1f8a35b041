#include "verify/prediction.h"

#include "ir/tensor_type.h"
#include "schema/schema.h"

namespace onnx_rewrite::verify {
namespace {

Type type_of(const Outline& outline) {
  if (outline.type == DataType::Undefined) return {};
  return type_of_tensor(outline.type, outline.sizes);
}

std::optional<Outline> outline_of(const Type& type) {
  if (type.kind != TypeKind::Tensor || !type.shape) return std::nullopt;
  Outline outline = {type.element};
  for (const Axis& axis : *type.shape) {
    if (!axis.size) return std::nullopt;
    outline.sizes.push_back(*axis.size);
  }
  return outline;
}

}  // namespace

Outline outline_of(const Tensor& tensor) {
  Outline outline = {tensor.type(), tensor.sizes()};
  if (tensor.count() <= Outline::kMaxElements && tensor.type() != DataType::String) {
    outline.data = tensor.load();
  }
  return outline;
}

std::vector<Outline> outlines_of(std::span<const Datum> inputs) {
  std::vector<Outline> outlines;
  for (const Datum& input : inputs) {
    const auto* tensor = std::get_if<Tensor>(&input);
    outlines.push_back(tensor != nullptr ? outline_of(*tensor) : Outline{});
  }
  return outlines;
}

std::string describe(const Outline& outline) {
  return describe(type_of(outline));
}

std::vector<Type> predict_types(const Node& node, std::span<const Outline> inputs) {
  // Inference reads only constants, so it gets a copy of the node whose small operands are such.
  Graph scratch(std::make_shared<Id>(0), node.graph().opsets());
  Values operands;
  std::vector<Type> types;
  for (const Outline& input : inputs) {
    types.push_back(type_of(input));
    if (input.type == DataType::Undefined) {
      operands.push_back(nullptr);
    } else {
      operands.push_back(input.data ? &scratch.add_constant({}, *input.data)
                                    : &scratch.add_input({}, types.back()));
    }
  }
  Node& copy = scratch.add_node(node.op_type, operands, node.domain);
  copy.opset = node.opset;
  copy.attributes = node.attributes;
  for (size_t index = 0; index < node.outputs().size(); ++index) scratch.add_result(copy);

  std::vector<Type> results = schema::infer_types(copy, types);
  results.resize(node.outputs().size());
  return results;
}

std::vector<std::optional<Outline>> predict(const Node& node, std::span<const Outline> inputs) {
  std::vector<std::optional<Outline>> results;
  for (const Type& type : predict_types(node, inputs)) results.push_back(outline_of(type));
  return results;
}

bool sizes_its_result_by_value(const Node& node) {
  return is_any(
      node, {"AffineGrid",      "AveragePool", "BlackmanWindow", "CenterCropPad", "Col2Im",
             "ConstantOfShape", "Conv",        "ConvTranspose",  "DFT",           "Expand",
             "HammingWindow",   "HannWindow",  "MaxPool",        "MaxUnpool",     "MelWeightMatrix",
             "OneHot",          "Pad",         "RandomNormal",   "RandomUniform", "Range",
             "Resize",          "RoiAlign",    "Tile",           "Upsample"});
}

}  // namespace onnx_rewrite::verify
