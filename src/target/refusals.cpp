// Whether a target takes a node.

#include <algorithm>
#include <ranges>

#include "ir/error.h"
#include "ir/fact.h"
#include "schema/schema.h"
#include "schema/traits.h"
#include "target/target.h"

namespace onnx_rewrite::target {
namespace {

/// Hears each reason, and says whether to stop there.
using Listener = std::function<bool(std::string)>;

template <typename Map>
auto values_at(const Map& map, std::string_view key) {
  const auto [first, last] = map.equal_range(key);
  return std::views::values(std::ranges::subrange(first, last));
}

/// The input whose type selects a runtime's kernel.
const Value* data_of(const Node& node) {
  if (node.is("Where")) return node.input(1);
  return node.is("ConstantOfShape") || node.inputs().empty() ? node.output() : node.input(0);
}

bool is_standard(const Node& node) {
  return node.domain.empty() && (node.opset > schema::newest_opset() ||
                                 schema::find_operator(node.op_type, node.opset) != nullptr);
}

bool is_standard_at_some_opset(const std::string& op_type) {
  return schema::find_traits(op_type) != nullptr;
}

/// The types that the node's operator takes; null if the runtime lacks it at the node's opset.
const Types* types_for(const Target& target, const Node& node) {
  static const Types kAny;
  const std::string name = operator_of(node);
  // An opset that the runtime does not load is a problem of the whole model.
  const int opset = node.domain.empty()
                        ? std::clamp(node.opset, target.first_opset, target.last_opset)
                        : node.opset;
  const auto ranges = values_at(target.operators_by_opset, name);
  for (const OpsetRange& range : std::views::reverse(ranges)) {
    if (range.first <= opset && opset <= range.last) return &range.types;
  }
  const auto listed = target.operators.find(name);
  if (listed != target.operators.end()) return &listed->second;
  return ranges.empty() ? &kAny : nullptr;
}

std::optional<std::string> find_missing_operator(const Target& target, const Node& node,
                                                 const Model& model) {
  if (model.functions.called_by(node) != nullptr) {
    if (target.needs.contains(Need::NoFunctions)) return "it cannot call a model's own functions";
    return std::nullopt;
  }
  const bool is_listed =
      is_standard(node) ? target.has(node.op_type) : has_nonstandard(target, node);
  if (is_listed && types_for(target, node) != nullptr) return std::nullopt;
  if (node.domain.empty()) {
    if (!target.has(node.op_type) || !is_standard_at_some_opset(node.op_type)) {
      return fmt::format("it has no {}", node.op_type);
    }
    return fmt::format("it has no {} at opset {}", node.op_type, node.opset);
  }
  const auto is_of_domain = [&](const std::string& name) {
    return name.starts_with(node.domain + ".");
  };
  if (std::ranges::any_of(target.nonstandard, is_of_domain)) {
    return fmt::format("it has no {}", operator_of(node));
  }
  return fmt::format("it has no operators of the domain \"{}\"", node.domain);
}

std::optional<std::string> find_missing_type(const Target& target, const Node& node) {
  const auto is_in_interface = [&](const Value* value) {
    return target.interface_types.contains(fact_of(value).type) && node.is("Cast") &&
           (value->kind() == Value::Kind::Input || value->is_graph_output());
  };
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) {
      const DataType type = fact_of(value).type;
      if (!target.allows(type) && !is_in_interface(value)) {
        return fmt::format("it has no type {}", name_of(type));
      }
    }
  }
  const Types* listed = types_for(target, node);
  const DataType type = fact_of(data_of(node)).type;
  if (listed == nullptr || listed->empty() || listed->contains(type) ||
      type == DataType::Undefined) {
    return std::nullopt;
  }
  return fmt::format("it has no {} for {}", node.op_type, name_of(type));
}

/// The positions of the node's inputs that are given and listed, each with its name.
std::vector<std::pair<size_t, std::string_view>> listed_inputs(const InputNames& listed,
                                                               const Node& node) {
  std::vector<std::pair<size_t, std::string_view>> found;
  if (!node.domain.empty() || !listed.contains(node.op_type)) return found;
  const schema::Operator* known = schema::find_operator(node.op_type, node.opset);
  if (known == nullptr || known->input_names.empty()) return found;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    // The last name stands for all of a variadic input.
    const std::string& name = known->input_names[std::min(index, known->input_names.size() - 1)];
    if (node.input(index) != nullptr &&
        std::ranges::count(values_at(listed, node.op_type), name) > 0) {
      found.emplace_back(index, name);
    }
  }
  return found;
}

/// Whether the listener stopped it.
bool tell_refusals(const Target& target, Node& node, rewrite::Rewriter& rewriter,
                   const Listener& listener) {
  if (auto reason = find_missing_operator(target, node, rewriter.model())) {
    return listener(std::move(*reason));
  }
  if (auto reason = find_missing_type(target, node)) return listener(std::move(*reason));
  if (!node.domain.empty()) return false;
  for (const auto& [index, name] : listed_inputs(target.constant_inputs, node)) {
    if (node.input(index)->is_constant()) continue;
    if (listener(fmt::format("it needs the input \"{}\" to be constant", name))) return true;
  }
  for (const std::string_view key : {std::string_view(node.op_type), rules::kAnyOperator}) {
    for (const size_t position : values_at(target.limits_by_operator, key)) {
      const Limit& limit = target.limits[position];
      if (is_limited(limit, node, rewriter) && listener(limit.reason)) return true;
    }
  }
  return false;
}

}  // namespace

bool is_limited(const Limit& limit, Node& node, rewrite::Rewriter& rewriter) {
  try {
    return rules::matches(limit.form, node, rewriter);
  } catch (const TooComplex&) {
    return true;
  } catch (const Error&) {
    // Unless the node is malformed, the mistake is in the target's file.
    if (!schema::find_violation(node, std::vector<DataType>(node.inputs().size()))) throw;
    return true;
  }
}

bool Target::has(std::string_view op_type) const {
  return (runs_the_rest || operators.contains(op_type) || operators_by_opset.contains(op_type)) &&
         !lacking.contains(op_type);
}

bool Target::allows(DataType type) const {
  return types.empty() || types.contains(type) || type == DataType::Undefined;
}

bool has_nonstandard(const Target& target, const Node& node) {
  const std::string name = operator_of(node);
  if (target.lacking.contains(name)) return false;
  return target.nonstandard.contains(name) || target.domains.contains(node.domain) ||
         needs_plugin(target, node);
}

bool needs_plugin(const Target& target, const Node& node) {
  // A runtime that goes by names alone would run its own operator in place of a namesake.
  return target.domains_without_plugins && !target.domains_without_plugins->contains(node.domain) &&
         !is_standard_at_some_opset(node.op_type) && !is_standard(node) &&
         !target.nonstandard.contains(operator_of(node)) &&
         !target.lacking.contains(operator_of(node));
}

Strings refusals_of(const Target& target, Node& node, rewrite::Rewriter& rewriter) {
  Strings reasons;
  tell_refusals(target, node, rewriter, [&](std::string reason) {
    if (std::ranges::count(reasons, reason) == 0) reasons.push_back(std::move(reason));
    return false;
  });
  return reasons;
}

bool refuses(const Target& target, Node& node, rewrite::Rewriter& rewriter) {
  return tell_refusals(target, node, rewriter, [](const std::string&) { return true; });
}

std::vector<size_t> shared_constants_of(const Target& target, const Node& node) {
  std::vector<size_t> positions;
  for (const auto& [index, name] : listed_inputs(target.unshared_inputs, node)) {
    const Value& input = *node.input(index);
    if (input.is_constant() && input.uses().size() > 1) positions.push_back(index);
  }
  return positions;
}

}  // namespace onnx_rewrite::target
