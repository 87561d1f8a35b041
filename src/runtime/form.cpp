// Describes a node as sets of attributes and conditions. Dropping members generalises, so set
// inclusion orders the forms, and an intersection is the least general form that covers two.

#include "runtime/form.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "ir/fact.h"
#include "schema/schema.h"
#include "shape/parameters.h"

namespace onnx_rewrite::runtime {
namespace {

/// What a limit calls the first operands. It says nothing of later ones.
constexpr auto kOperandNames = std::to_array<std::string_view>({"a", "b", "c", "d", "e", "f"});
constexpr size_t kLongestList = 10;
constexpr int64_t kLargestNumber = int64_t{1} << 31;
/// How many producers back a pattern goes.
constexpr int kDeepestPattern = 4;

const schema::Operator* standard_operator(const Node& node) {
  return node.domain.empty() ? schema::find_operator(node.op_type, node.opset) : nullptr;
}

bool is_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  });
}

/// Nothing for what seldom chooses a kernel, such as a float, or cannot be spelled.
std::optional<std::string> literal_of(const AttributeValue& value) {
  const auto is_small = [](int64_t number) {
    return number > -kLargestNumber && number < kLargestNumber;
  };
  if (const auto* number = std::get_if<int64_t>(&value); number != nullptr && is_small(*number)) {
    return std::to_string(*number);
  }
  if (const auto* text = std::get_if<std::string>(&value); text != nullptr && is_word(*text)) {
    return fmt::format(R"("{}")", *text);
  }
  const auto* list = std::get_if<Ints>(&value);
  if (list == nullptr || list->empty() || list->size() > kLongestList ||
      !std::ranges::all_of(*list, is_small)) {
    return std::nullopt;
  }
  return fmt::format("[{}]", fmt::join(*list, ", "));
}

/// Such a parameter differs from layer to layer, as sizes do.
bool is_extent(std::string_view parameter) {
  constexpr auto kExtents = std::to_array<std::string_view>(
      {"ends", "hidden_size", "k", "num_outputs", "split", "starts"});
  return std::ranges::count(kExtents, parameter) > 0;
}

void add_attributes(const Node& node, const schema::Operator& known, Detail detail, Form& form) {
  const auto add = [&](std::string_view name, const AttributeValue& value) {
    const std::optional<std::string> literal = literal_of(value);
    if (!literal || (is_extent(name) && detail < Detail::Shapes)) return;
    form.attributes.insert(fmt::format("{}={}", name, *literal));
  };
  for (const Attribute& attribute : node.attributes) {
    const bool is_standard = std::ranges::count(known.attribute_names, attribute.name) > 0;
    if (is_standard) add(attribute.name, attribute.value);
  }
  for (const schema::MovedAttribute& moved : shape::moved_attributes(node.op_type, node.opset)) {
    const Value* input = node.input(moved.input);
    if (input == nullptr) {
      form.attributes.insert(fmt::format("{}=none", moved.name));
    } else if (!input->is_constant()) {
      form.conditions.insert(fmt::format("not is_const(input(y, {}))", moved.input));
    } else if (moved.type == DataType::Int64 && input->data->rank() == 1) {
      if (const auto list = shape::constant_parameter(node, moved.name)) add(moved.name, *list);
    }
  }
}

void add_operand(const Value& value, std::string_view name, Detail detail, Form& form) {
  const auto add = [&](std::string condition) { form.conditions.insert(std::move(condition)); };
  const Fact& fact = fact_of(&value);
  const bool has_type = fact.type != DataType::Undefined && data_type_named(name_of(fact.type));
  const bool is_data = name == kOperandNames.front();
  if (has_type && (detail >= Detail::Operands || (is_data && fact.type != DataType::Float))) {
    add(fmt::format("type({}) == {}", name, name_of(fact.type)));
  }
  if (detail < Detail::Operands) return;
  add(fmt::format("{}is_const({})", value.is_constant() ? "" : "not ", name));
  if (!fact.has_rank()) return;
  add(fmt::format("rank({}) == {}", name, fact.rank()));
  const std::optional<Ints> sizes = fact.static_sizes();
  if (!sizes) {
    add(fmt::format("not is_const(shape({}))", name));
  } else if (fact.rank() > 0) {
    const int64_t count = element_count(*sizes);
    add(count > 1 ? fmt::format("count({}) > 1", name)
                  : fmt::format("count({}) == {}", name, count));
  }
  for (size_t axis = 0; detail == Detail::Shapes && axis < fact.dims->size(); ++axis) {
    if (const auto size = (*fact.dims)[axis].constant()) {
      add(fmt::format("shape({})[{}] == {}", name, axis, *size));
    }
  }
}

/// The inputs that a pattern sees as operands, and not as attributes.
size_t operand_count(const Node& node) {
  size_t count = node.inputs().size();
  const auto moved = shape::moved_attributes(node.op_type, node.opset);
  if (!moved.empty()) count = std::min(count, moved.front().input);
  while (count > 0 && node.input(count - 1) == nullptr) --count;
  return count;
}

void add_result(const Node& node, const schema::Operator& known, Detail detail, Form& form) {
  if (const Fact& result = fact_of(node.output()); result.has_rank()) {
    form.conditions.insert(fmt::format("rank(y) == {}", result.rank()));
    const std::optional<Ints> sizes = result.static_sizes();
    if (detail == Detail::Shapes && sizes && !sizes->empty()) {
      form.conditions.insert(fmt::format("shape(y) == [{}]", fmt::join(*sizes, ", ")));
    }
  }
  if (node.inputs().size() < known.input_names.size()) {
    form.conditions.insert(fmt::format("input(y, {}) == none", node.inputs().size()));
  }
}

std::string pattern_of(const Node& node, const std::vector<Node*>& nodes, size_t named, int depth);

/// The patterns of the operands: a name for each of the first `named`, and the producer for each
/// that is among `nodes`.
Strings operand_patterns(const Node& node, const std::vector<Node*>& nodes, size_t named,
                         int depth) {
  Strings operands;
  size_t needed = named;
  for (size_t index = 0; index < operand_count(node); ++index) {
    const Value* operand = node.input(index);
    const Node* producer = operand != nullptr ? operand->producer() : nullptr;
    const bool is_inner = producer != nullptr && depth < kDeepestPattern &&
                          std::ranges::count(nodes, producer) > 0 &&
                          standard_operator(*producer) != nullptr;
    const std::string name(index < named ? kOperandNames.at(index) : "_");
    if (!is_inner) {
      if (index < kOperandNames.size()) operands.push_back(name + (operand != nullptr ? "" : "?"));
      continue;
    }
    if (index >= kOperandNames.size()) operands.emplace_back("_...");
    operands.push_back((index < named ? name + ": " : "") +
                       pattern_of(*producer, nodes, 0, depth + 1));
    needed = std::max(needed, operands.size());
    if (index >= kOperandNames.size()) break;
  }
  operands.resize(needed);
  return operands;
}

std::string pattern_of(const Node& node, const std::vector<Node*>& nodes, size_t named, int depth) {
  return fmt::format("{}({})", node.op_type,
                     fmt::join(operand_patterns(node, nodes, named, depth), ", "));
}

std::string spell_limit(const Form& form, const Strings& operands) {
  std::string text = form.op_type;
  if (!form.attributes.empty()) text += fmt::format("<{}>", fmt::join(form.attributes, ", "));
  text += fmt::format("({})", fmt::join(operands, ", "));
  if (form.conditions.empty()) return text;
  return fmt::format("y: {} if {}", text, fmt::join(form.conditions, " and "));
}

}  // namespace

bool Form::covers(const Form& other) const {
  return op_type == other.op_type && std::ranges::includes(other.attributes, attributes) &&
         std::ranges::includes(other.conditions, conditions);
}

Form form_of(const Node& node, Detail detail) {
  const schema::Operator* known = standard_operator(node);
  if (known == nullptr) return {};
  Form form = {node.op_type};
  if (detail == Detail::Operator) return form;
  add_attributes(node, *known, detail, form);
  const size_t count = std::min(operand_count(node), kOperandNames.size());
  for (size_t index = 0; index < count; ++index) {
    const size_t before = form.conditions.size();
    if (const Value* operand = node.input(index)) {
      add_operand(*operand, kOperandNames.at(index), detail, form);
    }
    if (form.conditions.size() > before) form.operands = index + 1;
  }
  if (detail >= Detail::Operands) add_result(node, *known, detail, form);
  return form;
}

Form common_form(const Form& a, const Form& b) {
  Form common = {.op_type = a.op_type, .operands = std::min(a.operands, b.operands)};
  std::ranges::set_intersection(a.attributes, b.attributes,
                                std::inserter(common.attributes, common.attributes.end()));
  std::ranges::set_intersection(a.conditions, b.conditions,
                                std::inserter(common.conditions, common.conditions.end()));
  return common;
}

std::string limit_of(const Form& form) {
  Strings operands;
  for (size_t index = 0; index < form.operands; ++index) {
    // An operand before the last may be an omitted one, as Resize's roi.
    const bool may_be_omitted = index > 0 && index + 1 < form.operands;
    operands.push_back(fmt::format("{}{}", kOperandNames.at(index), may_be_omitted ? "?" : ""));
  }
  return spell_limit(form, operands);
}

std::string limit_of(const Form& form, const std::vector<Node*>& nodes) {
  return spell_limit(form, operand_patterns(*nodes.back(), nodes, form.operands, 0));
}

}  // namespace onnx_rewrite::runtime
