// Functions over lists: shapes, axes, permutations and texts.

#include <algorithm>
#include <array>

#include "ir/error.h"
#include "rules/functions.h"
#include "shape/parameters.h"

namespace onnx_rewrite::rules {
namespace {

constexpr int64_t kMaxLength = 1 << 16;

/// Nothing for a tensor whose contents are unknown.
std::optional<Items> list(const Item& item) {
  if (const auto* items = item.as<Items>()) return *items;
  if (item.as<Value*>() == nullptr) fail("expected a list");
  const auto dims = as_dims(item);
  return dims ? std::optional(Items(dims->begin(), dims->end())) : std::nullopt;
}

std::optional<Ints> constants(const Item& item) {
  return list(item) ? as_ints(item) : std::nullopt;
}

std::optional<int64_t> whole(const Item& item) {
  if (const auto* dim = item.as<Dim>()) return dim->constant();
  if (item.is_unknown()) return std::nullopt;
  fail("expected an integer");
}

Item length(Arguments arguments, const Node& /*root*/) {
  const auto items = list(arguments[0]);
  return items ? Item(Dim(std::ssize(*items))) : Unknown();
}

Item element_at(const Items& items, const Item& position) {
  const auto index = whole(position);
  const auto at = index ? shape::normalize_axis(*index, std::ssize(items)) : std::nullopt;
  return at ? items[*at] : Unknown();
}

Item gather(Arguments arguments, const Node& /*root*/) {
  const auto items = list(arguments[0]);
  if (!items || arguments[1].as<Value*>() != nullptr) return Unknown();
  if (arguments[1].as<Items>() == nullptr) return element_at(*items, arguments[1]);
  Items picked;
  for (const Item& position : *arguments[1].as<Items>())
    picked.push_back(element_at(*items, position));
  return picked;
}

Item range(Arguments arguments, const Node& /*root*/) {
  const auto start = whole(arguments[0]);
  const auto end = whole(arguments[1]);
  if (!start || !end || (Dim(*end) - *start).offset() > kMaxLength) return Unknown();
  Items items;
  for (int64_t value = *start; value < *end; ++value) items.emplace_back(Dim(value));
  return items;
}

Item repeat(Arguments arguments, const Node& /*root*/) {
  const auto count = whole(arguments[1]);
  if (!count || *count < 0 || *count > kMaxLength) return Unknown();
  return Items(static_cast<size_t>(*count), arguments[0]);
}

Item with(Arguments arguments, const Node& /*root*/) {
  auto items = list(arguments[0]);
  const auto index = whole(arguments[1]);
  const auto at = items && index ? shape::normalize_axis(*index, std::ssize(*items)) : std::nullopt;
  if (!at) return Unknown();
  (*items)[*at] = arguments[2];
  return *items;
}

Item product_of(Arguments arguments, const Node& /*root*/) {
  const auto dims = list(arguments[0]) ? as_dims(arguments[0]) : std::nullopt;
  return dims ? Item(product(*dims)) : Unknown();
}

Item sorted(Arguments arguments, const Node& /*root*/) {
  auto values = constants(arguments[0]);
  if (!values) return Unknown();
  std::ranges::sort(*values);
  return list_of(*values);
}

Item without(Arguments arguments, const Node& /*root*/) {
  auto values = constants(arguments[0]);
  const auto unwanted = constants(arguments[1]);
  if (!values || !unwanted) return Unknown();
  std::erase_if(*values, [&](int64_t value) { return std::ranges::count(*unwanted, value) > 0; });
  return list_of(*values);
}

Item inverse(Arguments arguments, const Node& /*root*/) {
  const auto order = constants(arguments[0]);
  if (!order || shape::normalize_axes(*order, std::ssize(*order)) != order) return Unknown();
  Ints inverted(order->size());
  for (size_t index = 0; index < order->size(); ++index) {
    inverted[static_cast<size_t>((*order)[index])] = static_cast<int64_t>(index);
  }
  return list_of(inverted);
}

Item from_front(Arguments arguments, const Node& /*root*/) {
  const auto rank = whole(arguments[1]);
  const bool is_one = arguments[0].as<Dim>() != nullptr;
  const auto axes = constants(is_one ? Item(Items{arguments[0]}) : arguments[0]);
  const auto normal = axes && rank ? shape::normalize_axes(*axes, *rank) : std::nullopt;
  if (!normal) return Unknown();
  return is_one ? Item(Dim(normal->front())) : list_of(*normal);
}

Item is_lowercase(Arguments arguments, const Node& /*root*/) {
  const auto* text = arguments[0].as<std::string>();
  if (text == nullptr) fail("expected a text");
  return std::ranges::none_of(*text, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

Item follows_from_inputs(Arguments arguments, const Node& /*root*/) {
  const auto dims = list(arguments[0]) ? as_dims(arguments[0]) : std::nullopt;
  return dims && std::ranges::all_of(*dims, depends_only_on_inputs);
}

bool is_fixed(const Item& item) {
  if (const auto* items = item.as<Items>()) return std::ranges::all_of(*items, is_fixed);
  if (const auto* value = item.as<Value*>()) return (*value)->is_constant();
  return item.as<Dim>() != nullptr ? item.as<Dim>()->is_constant() : !item.is_unknown();
}

constexpr auto kOnLists = std::to_array<BuiltinFunction>({
    {"length", 1, length},
    {"gather", 2, gather},
    {"range", 2, range},
    {"repeat", 2, repeat},
    {"with", 3, with},
    {"product", 1, product_of},
    {"sorted", 1, sorted},
    {"without", 2, without},
    {"inverse", 1, inverse},
    {"from_front", 2, from_front},
    {"follows_from_inputs", 1, follows_from_inputs},
    {"is_lowercase", 1, is_lowercase},
    {"is_const", 1, [](Arguments all, const Node&) -> Item { return is_fixed(all[0]); }},
});

}  // namespace

std::span<const BuiltinFunction> list_functions() {
  return kOnLists;
}

}  // namespace onnx_rewrite::rules
