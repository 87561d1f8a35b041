// Matches a rule's pattern from its root up through the producers, and backtracks over
// alternatives, commuted operands and variadic lists. The conditions and the edit are the last step
// of a match, so if either is declined the search goes on to the next way of matching.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/convert.h"
#include "rewrite/cse_table.h"
#include "rules/functions.h"
#include "rules/interpreter.h"
#include "schema/schema.h"
#include "shape/parameters.h"

namespace onnx_rewrite::rules {
namespace {

/// Bounds the backtracking of one rule at one node.
constexpr int kMaxSteps = 100'000;

bool matches_literal(const Pattern& pattern, const Value& value) {
  const auto actual = uniform_value(value);
  if (!actual) return false;
  if (*actual == pattern.literal) return true;
  const DataType type = fact_of(&value).type;
  if (!is_float(type)) return false;
  const double rounded = ops::to_doubles(ops::convert(Tensor::scalar(pattern.literal), type))[0];
  const double tolerance = pattern.is_approximate ? 1e-6 * std::abs(rounded) : 0;
  return rounded != 0 && std::abs(*actual - rounded) <= tolerance;
}

const schema::Operator* schema_of(const Node& node) {
  return schema::find_operator(node.op_type, node.opset, node.domain);
}

Item parameter_of(const Node& node, std::string_view name) {
  if (const Attribute* given = find_attribute(node.attributes, name)) return item_of(given->value);
  if (Value* input = shape::parameter_input(node, name)) {
    const Fact& fact = fact_of(input);
    const bool is_list = is_integer(fact.type) && fact.contents && fact.rank() == 1;
    return is_list ? list_of(*fact.contents) : Item(input);
  }
  if (node.is("Transpose") && name == "perm") {
    const Fact& data = fact_of(node.input(0));
    if (!data.has_rank()) return Unknown();
    Ints reversed;
    for (int64_t axis = data.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
    return list_of(reversed);
  }
  const Attribute* fallback = schema::find_default(schema_of(node), name);
  return fallback != nullptr ? item_of(fallback->value) : None();
}

bool has_unmentioned_parameters(const Pattern& pattern, const Node& node) {
  const auto is_mentioned = [&](std::string_view name) {
    return std::ranges::count(pattern.attributes, name, &NamedExpression::name) > 0;
  };
  for (const Attribute& attribute : node.attributes) {
    if (is_mentioned(attribute.name)) continue;
    if (!schema::is_at_default(schema_of(node), attribute)) return true;
  }
  return std::ranges::any_of(
      shape::moved_attributes(operator_of(node), node.opset), [&](const auto& moved) {
        return node.input(moved.input) != nullptr && !is_mentioned(moved.name);
      });
}

/// The inputs that are not parameters.
Values operands_of(const Node& node) {
  Values operands = node.inputs();
  const auto moved = shape::moved_attributes(operator_of(node), node.opset);
  if (!moved.empty()) operands.resize(std::min(operands.size(), moved.front().input));
  while (!operands.empty() && operands.back() == nullptr) operands.pop_back();
  return operands;
}

/// A literal stands for a number, so it must not widen the node's result by broadcasting.
bool literal_may_widen(const Node& node, const Value* literal) {
  if (fact_of(literal).dims == Dims{} || node.is("InstanceNormalization")) return false;
  return std::ranges::none_of(node.inputs(), [&](const Value* other) {
    return other != literal && same_shape(fact_of(other), fact_of(node.output()));
  });
}

/// Whether the pattern is a literal wherever it is not an operator.
bool offers_only_literals(const Pattern& pattern) {
  if (pattern.kind != Pattern::Kind::Choice) return pattern.kind != Pattern::Kind::Capture;
  return std::ranges::all_of(pattern.operands, offers_only_literals);
}

/// Before opset 14, nothing but the number of outputs says so.
bool is_training(const Node& node) {
  return node.is("BatchNormalization") && node.outputs().size() > 1;
}

/// Whether the value comes from an operator that the pattern names. A limit is about the node,
/// whichever of its results is at hand.
bool is_kind_of(const Pattern& pattern, const Value& result) {
  const Node& node = *result.producer();
  if (!node.domain.empty() && pattern.externals.empty()) return false;
  const bool is_named = node.domain.empty()
                            ? std::ranges::count(pattern.op_types, node.op_type) > 0
                            : std::ranges::count(pattern.op_types, operator_of(node)) > 0;
  if (pattern.allows_other_operands) return is_named || pattern.op_types.front() == kAnyOperator;
  return is_named && result.index() == pattern.output && !is_training(node);
}

/// Backtracks through continuations: `then` is what must hold after the part at hand has matched.
class Matcher {
 public:
  Matcher(const Rule& rule, Node& root, Rewriter& rewriter)
      : rule_(rule), root_(root), rewriter_(rewriter) {}

  Outcome run() {
    for (Value* output : root_.outputs()) {
      if (output == nullptr || output->uses().empty()) continue;
      if (match(rule_.pattern, output, [&] { return replace(*output); })) break;
    }
    return outcome_;
  }

  bool is_limited() {
    const auto output = std::ranges::find_if(root_.outputs(), std::identity());
    return output != root_.outputs().end() && match(rule_.pattern, *output, [&] {
             Edit scratch(rewriter_, root_);
             Bindings bindings = bindings_;
             return take_steps(bindings, scratch);
           });
  }

 private:
  using Then = std::function<bool()>;
  /// A node of the match, and whether the pattern lets it be shared.
  using Matched = std::pair<const Node*, bool>;

  bool match(const Pattern& pattern, Value* value, const Then& then) {
    if (++steps_ > kMaxSteps) return false;
    const size_t bound = bindings_.size();
    const size_t matched = matched_.size();
    if (match_without_undoing(pattern, value, then)) return true;
    bindings_.resize(bound);
    matched_.resize(matched);
    return false;
  }

  bool match_without_undoing(const Pattern& pattern, Value* value, const Then& then) {
    if (value == nullptr) return pattern.is_optional && bind(pattern.name, None()) && then();
    if (pattern.must_be_constant && !value->is_constant()) return false;
    if (pattern.kind == Pattern::Kind::Operator) return match_operator(pattern, *value, then);
    if (!bind(pattern.name, value)) return false;
    if (pattern.kind == Pattern::Kind::Choice) {
      return std::ranges::any_of(pattern.operands, [&](const Pattern& alternative) {
        return match(alternative, value, then);
      });
    }
    return (pattern.kind == Pattern::Kind::Capture || matches_literal(pattern, *value)) && then();
  }

  bool bind(std::string_view name, Item item) {
    if (name.empty()) return true;
    const Item* earlier = find_binding(bindings_, name);
    if (earlier == nullptr) {
      bindings_.emplace_back(name, std::move(item));
      return true;
    }
    if (earlier->index() != item.index()) return false;
    if (const auto* value = item.as<Value*>()) return *value == *earlier->as<Value*>();
    return equal(*earlier, item).is_true();
  }

  bool match_operator(const Pattern& pattern, Value& value, const Then& then) {
    Node* node = value.producer();
    if (node == nullptr || !is_kind_of(pattern, value) || &node->graph() != &root_.graph() ||
        node->has_attribute_reference() || !bind(pattern.name, &value)) {
      return false;
    }
    matched_.emplace_back(node, pattern.is_shared);
    // Attributes come last, since most matches fail on an operand, which is cheaper to tell.
    const Then with_attributes = [&] {
      const size_t bound = bindings_.size();
      if (match_attributes(pattern, *node) && then()) return true;
      bindings_.resize(bound);
      return false;
    };
    Values operands = operands_of(*node);
    if (match_operands(pattern, 0, *node, operands, with_attributes)) return true;

    if (operands.size() != 2 || operands[0] == operands[1] || !rewrite::commutes(*node))
      return false;
    std::swap(operands[0], operands[1]);
    return match_operands(pattern, 0, *node, operands, with_attributes);
  }

  bool match_attributes(const Pattern& pattern, const Node& node) {
    if (!pattern.allows_other_attributes && has_unmentioned_parameters(pattern, node)) return false;
    for (const auto& [name, wanted] : pattern.attributes) {
      Item actual = parameter_of(node, name);
      if (wanted.kind == Expression::Kind::Name && wanted.text != "none") {
        if (wanted.text != "_" && !bind(wanted.text, std::move(actual))) return false;
        continue;
      }
      Edit scratch(rewriter_, root_);
      Item expected = Interpreter(bindings_, scratch).evaluate(wanted);
      // Attributes hold single precision.
      if (const auto* real = expected.as<double>()) expected = double{static_cast<float>(*real)};
      const bool is_text = actual.as<std::string>() != nullptr;
      if (is_text != (expected.as<std::string>() != nullptr) ||
          !equal(actual, expected).is_true()) {
        return false;
      }
    }
    return true;
  }

  /// Matches the operands of `parent` from position `next` on.
  bool match_operands(const Pattern& parent, size_t next, const Node& node,
                      std::span<Value* const> operands, const Then& then) {
    if (next == parent.operands.size()) {
      return (operands.empty() || parent.allows_other_operands) && then();
    }
    const Pattern& first = parent.operands[next];
    if (first.is_variadic) return match_variadic(parent, next, node, operands, then);
    Value* operand = operands.empty() ? nullptr : operands.front();
    const auto rest = operands.subspan(operands.empty() ? 0 : 1);
    const size_t matched = matched_.size();
    return match(first, operand, [&] {
      const bool is_literal = matched_.size() == matched && offers_only_literals(first);
      if (is_literal && literal_may_widen(node, operand)) return false;
      return match_operands(parent, next + 1, node, rest, then);
    });
  }

  bool match_variadic(const Pattern& parent, size_t next, const Node& node,
                      std::span<Value* const> operands, const Then& then) {
    const Pattern& pattern = parent.operands[next];
    const size_t bound = bindings_.size();
    for (size_t count = 0; ++steps_ <= kMaxSteps; ++count) {
      // The list is made only once the rest has matched, or a wide node would cost its square.
      const Then with_list = [&] {
        const size_t before = bindings_.size();
        const auto taken = operands.first(count);
        if (bind(pattern.name, Items(taken.begin(), taken.end())) && then()) return true;
        bindings_.resize(before);
        return false;
      };
      if (match_operands(parent, next + 1, node, operands.subspan(count), with_list)) return true;
      bindings_.resize(bound);
      if (count == operands.size() || operands[count] == nullptr) break;
      if (pattern.must_be_constant && !operands[count]->is_constant()) break;
    }
    return false;
  }

  /// Whether the edit would leave a matched node for other users, and so compute it twice.
  bool duplicates_work(Edit& edit) const {
    const rewrite::Balance& balance = edit.balance();
    if (balance.added_nodes == 0) return false;
    std::unordered_set<const Node*> accounted(balance.freed_nodes.begin(),
                                              balance.freed_nodes.end());
    std::vector<const Node*> readers(edit.new_nodes().begin(), edit.new_nodes().end());
    for (const auto& [node, is_shared] : matched_) {
      if (is_shared && accounted.insert(node).second) readers.push_back(node);
    }
    while (!readers.empty()) {
      const Node* reader = readers.back();
      readers.pop_back();
      for (const Value* input : reader->inputs()) {
        const Node* producer = input != nullptr ? input->producer() : nullptr;
        const bool is_matched = std::ranges::count(matched_, producer, &Matched::first) > 0;
        if (is_matched && accounted.insert(producer).second) readers.push_back(producer);
      }
    }
    return std::ranges::any_of(
        matched_, [&](const Matched& entry) { return !accounted.contains(entry.first); });
  }

  bool take_steps(Bindings& bindings, Edit& edit) {
    Interpreter interpreter(bindings, edit);
    for (const Clause& step : rule_.steps) {
      Item item = interpreter.evaluate(step.value);
      if (!step.name.empty()) {
        bindings.emplace_back(step.name, std::move(item));
      } else if (item.as<bool>() == nullptr && !item.is_unknown()) {
        fail_at(step.value.location, "expected a condition");
      } else if (item.is_true() == step.is_negated) {
        outcome_ = declined(step.reason);
        return false;
      }
    }
    return true;
  }

  bool replace(Value& replaced) {
    Edit edit(rewriter_, root_);
    Bindings bindings = bindings_;
    if (!take_steps(bindings, edit)) return false;
    Interpreter interpreter(bindings, edit);
    Value* replacement =
        interpreter.to_value(interpreter.evaluate(rule_.replacement), fact_of(&replaced).type);
    if (replacement == nullptr) {
      outcome_ = declined("the replacement needs something that is not known");
      return false;
    }
    edit.substitute(&replaced, replacement);
    outcome_ = duplicates_work(edit) ? declined("a matched node has other users") : edit.commit();
    return outcome_.fired;
  }

  const Rule& rule_;
  Node& root_;
  Rewriter& rewriter_;
  Bindings bindings_;
  std::vector<Matched> matched_;
  int steps_ = 0;
  Outcome outcome_;
};

}  // namespace

Strings roots_of(const Pattern& pattern) {
  if (pattern.kind != Pattern::Kind::Choice) return pattern.op_types;
  Strings roots;
  for (const Pattern& alternative : pattern.operands) {
    std::ranges::move(roots_of(alternative), std::back_inserter(roots));
  }
  return roots;
}

bool matches(const Rule& limit, Node& node, Rewriter& rewriter) {
  return Matcher(limit, node, rewriter).is_limited();
}

Rewrite as_rewrite(Rule rule) {
  Rewrite rewrite = {.name = rule.name,
                     .exactness = rule.exactness.value_or(Exactness::Inexact),
                     .description = rule.description,
                     .is_late = rule.is_late,
                     .is_verifiable = is_verifiable(rule)};
  rewrite.roots = roots_of(rule.pattern);
  const auto kept = std::make_shared<const Rule>(std::move(rule));
  rewrite.at_node = [kept](Node& node, Rewriter& rewriter) {
    return Matcher(*kept, node, rewriter).run();
  };
  return rewrite;
}

}  // namespace onnx_rewrite::rules
