#include "diff/statement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "diff/hash.h"
#include "ir/fact.h"
#include "ops/convert.h"

namespace onnx_rewrite::diff {
namespace {

constexpr int64_t kMaxShownIntegers = 8;
constexpr int64_t kMaxShownFloats = 4;
constexpr size_t kMaxShownItems = 16;
constexpr size_t kMaxShownCharacters = 200;

std::string text_of(int64_t number) {
  return std::to_string(number);
}

/// Always with a point or an exponent, unlike an integer.
template <std::floating_point T>
std::string text_of(T number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string text_of(const std::string& text) {
  if (text.size() <= kMaxShownCharacters) return fmt::format("{:?}", text);
  return fmt::format("{:?}... ({} bytes)", text.substr(0, kMaxShownCharacters), text.size());
}

std::string text_of(const Tensor& tensor) {
  return contents_of(tensor);
}

std::string text_of(const Type& type) {
  return describe(type);
}

std::string text_of(const Subgraph& /*graph*/) {
  return "graph";
}

std::string text_of(const AttributeReference& reference) {
  return "@" + reference.name;
}

std::string text_of(const OpaqueAttribute& /*value*/) {
  return "(opaque)";
}

template <typename T>
std::string text_of(const std::vector<T>& items) {
  std::string text = "[";
  for (size_t index = 0; index < std::min(items.size(), kMaxShownItems); ++index) {
    text += (index > 0 ? "," : "") + text_of(items[index]);
  }
  if (items.size() > kMaxShownItems) text += fmt::format(",... {} in all", items.size());
  return text + "]";
}

template <typename T>
std::string elements_of(const Tensor& tensor, const std::vector<T>& elements) {
  return tensor.rank() == 0 ? text_of(elements.front()) : text_of(elements);
}

/// Whether `contents` gives the elements, and not just the type.
bool shows_elements(const Mention& constant) {
  return constant.contents != constant.type;
}

}  // namespace

std::string name_of(const Node& node) {
  if (!node.name.empty()) return node.name;
  const auto first = std::ranges::find_if(node.outputs(), [](const Value* v) { return v; });
  return first != node.outputs().end() ? (*first)->name : node.op_type;
}

std::string contents_of(const Tensor& tensor) {
  const DataType type = tensor.type();
  std::string concrete = describe(tensor);
  if (tensor.rank() > 1 ||
      tensor.count() > (is_float(type) ? kMaxShownFloats : kMaxShownIntegers)) {
    return concrete;
  }
  if (type == DataType::String) return elements_of(tensor, tensor.strings());
  if (type == DataType::Int64) return elements_of(tensor, ops::to_ints(tensor));
  std::string elements;
  if (type == DataType::Double) {
    elements = elements_of(tensor, ops::to_doubles(tensor));
  } else if (is_float(type)) {
    const Tensor floats = ops::convert(tensor, DataType::Float).load();
    elements =
        elements_of(tensor, Floats(floats.data<float>().begin(), floats.data<float>().end()));
  } else if ((is_integer(type) && type != DataType::Uint64) || type == DataType::Bool) {
    elements = elements_of(tensor, ops::to_ints(tensor));
  } else {
    return concrete;
  }
  return type == DataType::Float ? elements : fmt::format("{}({})", name_of(type), elements);
}

std::string describe(const AttributeValue& value) {
  return std::visit([](const auto& held) { return text_of(held); }, value);
}

Mention mention_of(const Value* value) {
  if (value == nullptr) return {};
  Mention mention = {value->id(), value->name};
  if (value->is_constant() && value->data) {
    mention.type = describe(*value->data);
    mention.contents = contents_of(*value->data);
  } else if (value->kind() == Value::Kind::Opaque) {
    mention.type = mention.contents = describe(value->declared);
  } else if (value->fact && value->fact->type != DataType::Undefined) {
    mention.type = describe(*value->fact);
  }
  return mention;
}

Statement statement_of(const Node& node, Mark mark) {
  Statement statement = {mark, name_of(node), operator_of(node)};
  for (const Attribute& attribute : node.attributes) {
    if (std::holds_alternative<Subgraph>(attribute.value)) continue;
    statement.attributes.push_back(attribute.name + "=" + describe(attribute.value));
  }
  std::ranges::sort(statement.attributes);
  for (const Value* value : node.inputs()) statement.inputs.push_back(mention_of(value));
  for (const Value* value : node.outputs()) statement.outputs.push_back(mention_of(value));
  return statement;
}

std::string quoted_if_odd(const std::string& name) {
  const bool is_odd = name.empty() || name.find_first_of(" ,()<>={}\"\\") != std::string::npos;
  return is_odd ? fmt::format("{:?}", name) : name;
}

std::string as_operand(const Mention& input) {
  if (input.id == 0) return "_";
  if (input.contents.empty()) return quoted_if_odd(input.name);
  return shows_elements(input) ? input.contents : quoted_if_odd(input.name) + ": " + input.contents;
}

std::string describe(const Statement& statement) {
  Strings results;
  for (const Mention& output : statement.outputs) {
    results.push_back(output.id == 0 ? "_" : quoted_if_odd(output.name));
    if (!output.type.empty()) results.back() += ": " + output.type;
  }
  Strings operands;
  for (const Mention& input : statement.inputs) operands.push_back(as_operand(input));

  std::string text = fmt::format("{}{}", fmt::join(results, ", "), results.empty() ? "" : " = ");
  text += statement.op;
  if (!statement.attributes.empty()) {
    text += fmt::format("<{}>", fmt::join(statement.attributes, ", "));
  }
  return fmt::format("{}({})", text, fmt::join(operands, ", "));
}

uint64_t pattern_of(const Excerpt& excerpt) {
  std::unordered_map<Id, Hash> defined;
  Hash pattern = 0;
  for (const Statement& statement : excerpt) {
    // What merely surrounds a change may differ from place to place.
    if (statement.mark == Mark::Context) continue;
    Hash hash = mix(statement.mark, hash_of(statement.op));
    for (const std::string& attribute : statement.attributes) hash = mix(hash, hash_of(attribute));
    for (const Mention& input : statement.inputs) {
      const auto source = defined.find(input.id);
      if (source != defined.end()) {
        hash = mix(hash, source->second);
      } else {
        const bool is_shown = !input.contents.empty() && shows_elements(input);
        hash = mix(hash, input.contents.empty(), is_shown ? hash_of(input.contents) : 0);
      }
    }
    for (size_t port = 0; port < statement.outputs.size(); ++port) {
      if (statement.outputs[port].id != 0) defined[statement.outputs[port].id] = mix(hash, port);
    }
    pattern += hash;
  }
  return pattern;
}

}  // namespace onnx_rewrite::diff
