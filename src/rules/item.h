#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/fact.h"

namespace onnx_rewrite::rules {

/// What can't be proven. It spreads through every expression, and fails every condition.
struct Unknown {};
/// An omitted input or attribute.
struct None {};

struct Item;
using Items = std::vector<Item>;

/// What a name in a rule stands for, and what an expression gives.
struct Item : std::variant<Unknown, None, bool, Dim, double, std::string, Items, Value*> {
  using variant::variant;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(this);
  }
  bool is_unknown() const { return as<Unknown>() != nullptr; }
  bool is_none() const { return as<None>() != nullptr; }
  bool is_true() const { return as<bool>() != nullptr && *as<bool>(); }
};

Item list_of(const Dims& dims);
Item list_of(const Ints& values);
Item item_of(const AttributeValue& attribute);

/// A number, or the one element of a constant.
std::optional<double> as_number(const Item& item);
/// A list of integers, or the contents of an integer tensor.
std::optional<Dims> as_dims(const Item& item);
std::optional<Ints> as_ints(const Item& item);
/// The element that provably fills a value that is not empty.
std::optional<double> uniform_value(const Value& value);

}  // namespace onnx_rewrite::rules
