#include "ir/attribute.h"

#include <algorithm>
#include <bit>

namespace onnx_rewrite {
namespace {

template <typename T>
bool same(const T& a, const T& b) {
  return a == b;
}

bool same(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

bool same(const Tensor& a, const Tensor& b) {
  return identical(a, b);
}

bool same(const Type& a, const Type& b) {
  return describe(a) == describe(b) && a.extras == b.extras;
}

bool same(const AttributeReference& a, const AttributeReference& b) {
  return a.name == b.name;
}

bool same(const Subgraph& /*a*/, const Subgraph& /*b*/) {
  return false;
}

bool same(const OpaqueAttribute& /*a*/, const OpaqueAttribute& /*b*/) {
  return false;
}

template <typename T>
bool same(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::equal(a, b, [](const T& x, const T& y) { return same(x, y); });
}

}  // namespace

bool identical(const AttributeValue& a, const AttributeValue& b) {
  if (a.index() != b.index()) return false;
  return std::visit([&]<typename T>(const T& value) { return same(value, std::get<T>(b)); }, a);
}

bool identical(const Attributes& a, const Attributes& b) {
  return a.size() == b.size() && std::ranges::all_of(a, [&](const Attribute& attribute) {
           const Attribute* other = find_attribute(b, attribute.name);
           return other != nullptr && identical(attribute.value, other->value);
         });
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

void set_attribute(Attributes& attributes, std::string_view name, AttributeValue value) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) {
    attributes.push_back({std::string(name), std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

void erase_attribute(Attributes& attributes, std::string_view name) {
  std::erase_if(attributes, [&](const Attribute& attribute) { return attribute.name == name; });
}

}  // namespace onnx_rewrite
