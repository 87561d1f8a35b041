#include "rules/item.h"

#include <algorithm>
#include <cmath>

#include "ops/convert.h"

namespace onnx_rewrite::rules {
namespace {

/// Beyond this a double no longer holds every integer.
constexpr double kExactIntegers = 9007199254740992.0;

/// Most large constants are weights, which give themselves away in their first elements.
bool starts_uniform(const Tensor& tensor) {
  if (tensor.count() < 2 || bits_of(tensor.type()) < 8) return true;
  Tensor head = Tensor::uninitialized(tensor.type(), {2});
  if (tensor.source()) {
    tensor.source()->read(0, head.mutable_bytes());
  } else {
    std::ranges::copy(tensor.bytes().first(head.byte_size()), head.mutable_bytes().begin());
  }
  const std::vector<double> values = ops::to_doubles(head);
  return values[0] == values[1];
}

std::optional<double> uniform_element(const Tensor& tensor) {
  const DataType type = tensor.type();
  const bool is_real = is_float(type) || is_integer(type) || type == DataType::Bool;
  if (!is_real || tensor.count() == 0 || !starts_uniform(tensor)) return std::nullopt;
  const std::vector<double> values = ops::to_doubles(tensor);
  if (!is_float(type) && std::abs(values[0]) >= kExactIntegers) return std::nullopt;
  if (std::ranges::count(values, values[0]) != std::ssize(values)) return std::nullopt;
  return values[0];
}

}  // namespace

Item list_of(const Dims& dims) {
  return Items(dims.begin(), dims.end());
}

Item list_of(const Ints& values) {
  return list_of(Dims(values.begin(), values.end()));
}

Item item_of(const AttributeValue& attribute) {
  if (const auto* whole = std::get_if<int64_t>(&attribute)) return Dim(*whole);
  if (const auto* real = std::get_if<float>(&attribute)) return static_cast<double>(*real);
  if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
  if (const auto* list = std::get_if<Ints>(&attribute)) return list_of(*list);
  if (const auto* list = std::get_if<Strings>(&attribute)) return Items(list->begin(), list->end());
  if (const auto* list = std::get_if<Floats>(&attribute)) {
    const std::vector<double> wide(list->begin(), list->end());
    return Items(wide.begin(), wide.end());
  }
  const auto* tensor = std::get_if<Tensor>(&attribute);
  const auto number =
      tensor != nullptr && tensor->count() == 1 ? uniform_element(*tensor) : std::nullopt;
  return number ? Item(*number) : Unknown();
}

std::optional<double> as_number(const Item& item) {
  if (const auto* real = item.as<double>()) return *real;
  if (const auto* dim = item.as<Dim>()) return dim->constant();
  const auto* value = item.as<Value*>();
  if (value == nullptr || !(*value)->is_constant() || (*value)->data->count() != 1)
    return std::nullopt;
  return uniform_value(**value);
}

std::optional<Dims> as_dims(const Item& item) {
  if (const auto* value = item.as<Value*>()) {
    const Fact& fact = fact_of(*value);
    return is_integer(fact.type) ? fact.contents : std::nullopt;
  }
  const auto* items = item.as<Items>();
  if (items == nullptr) return std::nullopt;
  Dims dims;
  for (const Item& element : *items) {
    if (element.as<Dim>() == nullptr) return std::nullopt;
    dims.push_back(*element.as<Dim>());
  }
  return dims;
}

std::optional<Ints> as_ints(const Item& item) {
  const auto dims = as_dims(item);
  return dims ? as_constants(*dims) : std::nullopt;
}

std::optional<double> uniform_value(const Value& value) {
  if (value.is_constant()) return uniform_element(*value.data);
  const Interval range = fact_of(&value).range;
  if (range.low == range.high && std::abs(static_cast<double>(range.low)) < kExactIntegers) {
    return range.low;
  }
  const Node* producer = value.producer();
  if (producer == nullptr || producer->has_attribute_reference()) return std::nullopt;
  if (producer->is("Expand") && producer->input(0) != nullptr &&
      producer->input(0)->is_constant()) {
    return uniform_element(*producer->input(0)->data);
  }
  if (!producer->is("ConstantOfShape")) return std::nullopt;
  const Attribute* fill = find_attribute(producer->attributes, "value");
  return fill != nullptr ? as_number(item_of(fill->value)) : 0;
}

}  // namespace onnx_rewrite::rules
