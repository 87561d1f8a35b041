#pragma once

#include <span>
#include <string_view>

#include "rules/item.h"

namespace onnx_rewrite::rules {

using Arguments = std::span<const Item>;

/// A function that rules may call, or an infix operation. docs/reference/rules.md lists them.
struct BuiltinFunction {
  std::string_view name;
  size_t arity;
  /// Throws Error if an argument is of a kind that makes no sense.
  Item (*call)(Arguments arguments, const Node& root);
  /// Otherwise an argument that is unknown or none makes the result unknown.
  bool takes_anything = false;
};

const BuiltinFunction* find_function(std::string_view name);

std::span<const BuiltinFunction> arithmetic_functions();
std::span<const BuiltinFunction> list_functions();
std::span<const BuiltinFunction> tensor_functions();

/// True, false or unknown.
Item equal(const Item& a, const Item& b);

}  // namespace onnx_rewrite::rules
