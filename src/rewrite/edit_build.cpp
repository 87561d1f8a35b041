// The first half of an edit: building new values.

#include <algorithm>
#include <cmath>

#include "ir/clone.h"
#include "ir/tensor_parts.h"
#include "ops/convert.h"
#include "rewrite/edit.h"
#include "rewrite/folding.h"
#include "schema/schema.h"
#include "schema/traits.h"
#include "shape/infer.h"
#include "shape/parameters.h"

namespace onnx_rewrite::rewrite {
namespace {

bool is_dropped(const Attribute& attribute) {
  return std::holds_alternative<OpaqueAttribute>(attribute.value) && attribute.extras.empty();
}

bool is_half(DataType type) {
  return type == DataType::Float16 || type == DataType::Bfloat16;
}

/// Whether rounding to a 16-bit type turns a finite number into an infinite one.
bool overflows(const Tensor& wide, DataType narrow) {
  const float largest = narrow == DataType::Float16 ? 65504.0F : 3.39e38F;
  bool found = false;
  for_each_part(wide, [&](const Tensor& part) {
    for (const float value : part.data<float>()) {
      found = found || (std::isfinite(value) && std::abs(value) > largest);
    }
  });
  return found;
}

/// Whether even the largest of these weights would be subnormal in float16, with few digits left.
bool underflows(const Tensor& wide, DataType narrow) {
  if (narrow != DataType::Float16 || wide.count() < 2) return false;
  float largest = 0;
  for_each_part(wide, [&](const Tensor& part) {
    for (const float value : part.data<float>()) largest = std::max(largest, std::abs(value));
  });
  return largest > 0 && largest < 0x1p-14F;
}

}  // namespace

void Edit::refuse(std::string_view reason) {
  if (refusal_.empty()) refusal_ = reason;
}

Value* Edit::scalar(double value, DataType type) {
  if (!is_float(type) && !is_integer(type) && type != DataType::Bool) {
    refuse("the type of an operand is unknown");
    type = DataType::Float;
  }
  if (!is_half(type)) return NodeBuilder::scalar(value, type);
  Value* wide = constant(Tensor::scalar(static_cast<float>(value)));
  narrow_types_[wide] = type;
  return wide;
}

void Edit::move_parameters(const std::string& op_type, Values& inputs, Attributes& attributes) {
  for (const shape::MovedAttribute& moved :
       shape::moved_attributes(op_type, root_.graph().opset())) {
    const Attribute* attribute = find_attribute(attributes, moved.name);
    if (attribute == nullptr) continue;
    inputs.resize(std::max(inputs.size(), moved.input + 1));
    Value*& slot = inputs[moved.input];
    if (const auto* list = std::get_if<Ints>(&attribute->value)) {
      slot = ints(*list);
    } else if (const auto* floats = std::get_if<Floats>(&attribute->value)) {
      slot = constant(Tensor::list(*floats));
    } else if (const auto* real = std::get_if<float>(&attribute->value)) {
      slot = scalar(*real, fact_of(inputs[0]).type);
    } else if (const auto* whole = std::get_if<int64_t>(&attribute->value)) {
      slot = moved.type == DataType::Int64
                 ? ints({*whole})
                 : scalar(static_cast<double>(*whole), fact_of(inputs[0]).type);
    } else {
      slot = nullptr;
    }
    erase_attribute(attributes, moved.name);
  }
  std::erase_if(attributes, is_dropped);
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
}

Value* Edit::add_external(const std::string& domain, int version, const std::string& op_type,
                          Values inputs, Attributes attributes) {
  for (Value*& input : inputs) input = narrowed(input);
  std::erase_if(attributes, is_dropped);
  const int opset = root_.graph().opset(domain) != 0 ? 0 : version;
  Node& node = create(op_type, inputs, std::move(attributes), 1, domain, opset);
  external_nodes_.insert(&node);
  return node.output();
}

Node& Edit::add_node(const std::string& op_type, Values inputs, Attributes attributes,
                     size_t outputs, const std::string& domain) {
  if (domain.empty()) move_parameters(op_type, inputs, attributes);
  for (Value*& input : inputs) input = narrowed(input);
  return create(op_type, inputs, std::move(attributes), outputs, domain);
}

Node& Edit::add_like(const Node& model, Values inputs, const Attributes& changes) {
  Attributes attributes = model.attributes;
  for (const Attribute& change : changes) set_attribute(attributes, change.name, change.value);
  if (!model.subgraphs().empty()) {
    refuse("a node with subgraphs can't be copied");
    attributes.clear();
  }
  for (const shape::MovedAttribute& moved :
       shape::moved_attributes(operator_of(model), model.opset)) {
    inputs.resize(std::max(inputs.size(), moved.input + 1));
    if (inputs[moved.input] == nullptr) inputs[moved.input] = model.input(moved.input);
  }
  Node& node = add_node(model.op_type, std::move(inputs), std::move(attributes),
                        std::max<size_t>(model.outputs().size(), 1), model.domain);
  node.name = model.name;
  node.overload = model.overload;
  node.extras = model.extras;
  if (schema::find_operator(model.op_type, model.opset, model.domain) == nullptr) {
    external_nodes_.insert(&node);
  }
  return node;
}

Value* Edit::fold_now(const std::string& op_type, const Values& inputs, Attributes attributes) {
  const Node& node = create(op_type, inputs, std::move(attributes), 1, {});
  auto tensors = fold(node, rewriter_.model());
  if (!tensors) {
    refuse("a constant of the replacement cannot be computed");
    return node.output();
  }
  Value* result = constant(std::move(tensors->front()));
  if (!is_float(result->data->type())) return result;
  Values sources;
  for (Value* input : inputs) {
    if (const auto folded = sources_.find(input); folded != sources_.end()) {
      sources.insert(sources.end(), folded->second.begin(), folded->second.end());
    } else if (input != nullptr && !input->name.empty()) {
      sources.push_back(input);
    }
  }
  sources_[result] = std::move(sources);
  return result;
}

Value* Edit::widened(Value* value) {
  if (value == nullptr || !is_half(value->data->type())) return value;
  Value* wide = fold_now("Cast", {value}, {{"to", static_cast<int64_t>(DataType::Float)}});
  narrow_types_[wide] = value->data->type();
  return wide;
}

Value* Edit::narrowed(Value* value) {
  const auto found = narrow_types_.find(value);
  if (found == narrow_types_.end() || !value->is_constant()) return value;
  const DataType type = found->second;
  if (overflows(*value->data, type)) refuse("a folded constant overflows its type");
  if (underflows(*value->data, type)) refuse("a folded constant underflows its type");
  return fold_now("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* Edit::add(const std::string& op_type, Values inputs, Attributes attributes) {
  move_parameters(op_type, inputs, attributes);
  const bool is_constant = !inputs.empty() && std::ranges::all_of(inputs, [](const Value* value) {
    return value == nullptr || value->is_constant();
  });
  if (!is_constant || schema::has_trait(op_type, schema::kRandom) ||
      op_type.starts_with("Sequence")) {
    return add_node(op_type, std::move(inputs), std::move(attributes), 1).output();
  }
  const bool is_cast = op_type.starts_with("Cast");
  std::optional<DataType> narrow_type;
  for (Value*& input : inputs) {
    input = is_cast ? narrowed(input) : widened(input);
    if (input != nullptr && !input->is_constant()) return input;
    if (narrow_types_.contains(input)) narrow_type = narrow_types_[input];
  }
  Value* result = fold_now(op_type, inputs, std::move(attributes));
  if (narrow_type && fact_of(result).type == DataType::Float) narrow_types_[result] = *narrow_type;
  return result;
}

Values Edit::inline_body(const Graph& body, const Values& arguments,
                         const std::optional<Attributes>& attributes) {
  const InlinedBody copy = onnx_rewrite::inline_body(body, root_.graph(), arguments, attributes);
  nodes_.insert(nodes_.end(), copy.nodes.begin(), copy.nodes.end());
  for (const Node* node : copy.nodes) shape::infer_node(*node, rewriter_.model());
  for (Value* output : copy.outputs) {
    if (output != nullptr && output->is_constant()) shape::infer_constant(*output);
  }
  return copy.outputs;
}

}  // namespace onnx_rewrite::rewrite
