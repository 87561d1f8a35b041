// The structural diff: flattens both models, aligns their vertices, and compares the attributes,
// operands and weights of each pair. Unpaired vertices count as removed or added.

#include "diff/difference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <unordered_set>

#include "diff/alignment.h"
#include "diff/header.h"
#include "diff/hunks.h"
#include "ir/tensor_parts.h"
#include "ops/convert.h"

namespace onnx_rewrite::diff {
namespace {

using Role = Vertex::Role;

/// Elements that are widened to doubles at a time. Packed ones fill whole bytes at this count.
constexpr int64_t kChunk = 1 << 16;

/// The tensors have one type and shape.
void measure(const Tensor& first, const Tensor& second, WeightChange& change) {
  const Tensor a = first.load().view_as({first.count()});
  const Tensor b = second.load().view_as({second.count()});
  const bool are_numbers = is_float(a.type()) || is_integer(a.type()) || a.type() == DataType::Bool;
  const size_t width = bits_of(a.type()) / 8;
  for (int64_t at = 0; at < a.count() && (width > 0 || !are_numbers); ++at) {
    const bool differs =
        width == 0 ? a.strings()[at] != b.strings()[at]
                   : std::memcmp(&a.bytes()[at * width], &b.bytes()[at * width], width) != 0;
    if (differs) ++change.changed_elements;
  }
  if (!are_numbers) return;

  double largest = 0;
  double squared_change = 0;
  std::array<double, 2> squared = {};
  for (int64_t begin = 0; begin < a.count(); begin += kChunk) {
    const int64_t count = std::min(kChunk, a.count() - begin);
    const std::vector<double> x = ops::to_doubles(load_rows(a, begin, count));
    const std::vector<double> y = ops::to_doubles(load_rows(b, begin, count));
    for (int64_t at = 0; at < count; ++at) {
      const bool is_same = x[at] == y[at] || (std::isnan(x[at]) && std::isnan(y[at]));
      if (is_same && !std::isfinite(x[at])) continue;
      if (!is_same && width == 0) ++change.changed_elements;
      largest = std::max(largest, std::abs(y[at] - x[at]));
      squared_change += (y[at] - x[at]) * (y[at] - x[at]);
      squared[0] += x[at] * x[at];
      squared[1] += y[at] * y[at];
    }
  }
  if (!std::isfinite(squared_change)) return;
  change.largest_change = largest;
  const double norm = std::max(squared[0], squared[1]);
  change.relative_change = norm > 0 ? std::sqrt(squared_change / norm) : 0;
}

std::string describe_type(const Value& constant) {
  return constant.data ? describe(*constant.data) : describe(constant.declared);
}

/// Equal for partners, and for no others.
std::array<std::vector<uint64_t>, 2> kinds_of(const Partners& partners, size_t others) {
  std::array<std::vector<uint64_t>, 2> kinds;
  for (size_t index = 0; index < others; ++index) kinds[1].push_back(index);
  for (const auto& partner : partners) {
    kinds[0].push_back(partner.value_or(others + kinds[0].size()));
  }
  return kinds;
}

class Comparer {
 public:
  Comparer(const FlatGraph& a, const FlatGraph& b, Compared& compared)
      : a_(a),
        b_(b),
        partners_(align(a, b)),
        difference_(compared.difference),
        correspondence_(compared.correspondence) {}

  void run() {
    // Each added vertex is listed before the first paired one that follows it.
    auto next_added = b_.order.begin();
    const auto add_up_to = [&](auto end) {
      for (; next_added < end; ++next_added) {
        if (partners_[1][*next_added] == kNone) note({Mark::Added, {kNone, *next_added}});
      }
    };
    for (const Index a : a_.order) {
      const Index b = partners_[0][a];
      if (b == kNone) {
        note({Mark::Removed, {a, kNone}});
        continue;
      }
      add_up_to(b_.order.begin() + b_[b].rank);
      compare_pair(a, b);
    }
    add_up_to(b_.order.end());
    for (const size_t side : {0, 1}) note_unread_constants(side);
    difference_.hunks = gather_hunks(a_, b_, findings_);
  }

 private:
  void note(Finding finding) {
    const auto [a, b] = finding.vertices;
    const std::array<const Node*, 2> nodes = {a != kNone ? a_[a].node : nullptr,
                                              b != kNone ? b_[b].node : nullptr};
    if (finding.mark != Mark::Context && (nodes[0] != nullptr || nodes[1] != nullptr)) {
      if (finding.mark == Mark::Removed) ++difference_.removed_nodes;
      if (finding.mark == Mark::Added) ++difference_.added_nodes;
      if (finding.mark == Mark::Changed) ++difference_.changed_nodes;
      std::ranges::copy_if(nodes, std::back_inserter(correspondence_.edited),
                           [](const Node* node) { return node != nullptr; });
    }
    findings_.push_back(std::move(finding));
  }

  void compare_pair(Index a, Index b) {
    const Vertex& x = a_[a];
    const Vertex& y = b_[b];
    if (x.node != nullptr) correspondence_.nodes.emplace_back(x.node, y.node);
    count_new_names(x, y);

    Finding finding = {Mark::Context, {a, b}};
    if (x.attributes != nullptr) compare_attributes(*x.attributes, *y.attributes, finding.changes);
    if (x.owner != kNone && x.position != y.position) {
      finding.changes.push_back(
          {"position", "", std::to_string(x.position), std::to_string(y.position)});
    }
    if (!std::ranges::equal(x.results, y.results, {}, std::logical_not(), std::logical_not())) {
      finding.changes.push_back({"outputs", "", names_of(x.results), names_of(y.results)});
    }
    if (x.node != nullptr && x.function != nullptr && partners_[0][callee(x)] != callee(y)) {
      finding.changes.push_back({"function", "", operator_of(*x.node), operator_of(*y.node)});
    }
    if (!finding.changes.empty()) finding.mark = Mark::Changed;
    compare_operands(x, y, finding);
    if (x.role == Role::Input) compare_defaults(*x.results.front(), *y.results.front());
    if (!finding.changes.empty()) note(std::move(finding));
  }

  static Index callee(const Vertex& call) {
    return std::ranges::find(call.sources, Edge::kCallee, &Edge::slot)->vertex;
  }

  static std::string names_of(const Values& values) {
    Strings names;
    for (const Value* value : values) names.push_back(as_operand(mention_of(value)));
    return fmt::format("{}", fmt::join(names, ", "));
  }

  void count_new_names(const Vertex& x, const Vertex& y) {
    const auto count = [&](bool differs) { difference_.renamed += differs ? 1 : 0; };
    if (x.role == Role::Node) {
      count(x.node->name != y.node->name || x.node->extras != y.node->extras);
    } else if (x.role == Role::Function) {
      const Function& f = *x.function;
      const Function& g = *y.function;
      count(f.name != g.name || f.domain != g.domain || f.overload != g.overload);
    }
    for (size_t at = 0; at < std::min(x.results.size(), y.results.size()); ++at) {
      if (x.results[at] && y.results[at]) count(x.results[at]->name != y.results[at]->name);
    }
  }

  static void compare_attributes(const Attributes& a, const Attributes& b,
                                 std::vector<Change>& changes) {
    std::map<std::string_view, std::array<const Attribute*, 2>> all;
    for (const Attribute& attribute : a) all[attribute.name][0] = &attribute;
    for (const Attribute& attribute : b) all[attribute.name][1] = &attribute;
    for (const auto& [name, pair] : all) {
      if (pair[0] && pair[1] && digest_of(*pair[0]) == digest_of(*pair[1])) continue;
      Change& change = changes.emplace_back("attribute", std::string(name));
      if (pair[0] != nullptr) change.before = describe(pair[0]->value);
      if (pair[1] != nullptr) change.after = describe(pair[1]->value);
    }
  }

  bool is_same(const Value* x, const Value* y) const {
    if (x == nullptr || y == nullptr) return x == y;
    if (is_stored(x) || is_stored(y)) {
      return is_stored(x) && is_stored(y) && a_.digests.at(x) == b_.digests.at(y);
    }
    return partners_[0][a_.definers[x->id()]] == b_.definers[y->id()] &&
           (x->producer() == nullptr || x->index() == y->index());
  }

  /// Whether one side alone has the vertex that defines the value.
  bool is_unpaired(size_t side, const Value* value) const {
    if (value == nullptr || is_stored(value)) return false;
    return partners_.at(side)[(side == 0 ? a_ : b_).definers[value->id()]] == kNone;
  }

  void compare_operands(const Vertex& x, const Vertex& y, Finding& finding) {
    const auto operand = [](const Vertex& vertex, size_t slot) {
      return slot < vertex.operands.size() ? vertex.operands[slot] : nullptr;
    };
    std::vector<size_t> slots;
    for (size_t slot = 0; slot < std::max(x.operands.size(), y.operands.size()); ++slot) {
      const Value* old = operand(x, slot);
      const Value* now = operand(y, slot);
      if (!is_same(old, now)) {
        slots.push_back(slot);
      } else if (is_stored(old)) {
        compare_constants(*old, *now);
      }
    }
    if (slots.size() == 2 && is_same(operand(x, slots[0]), operand(y, slots[1])) &&
        is_same(operand(x, slots[1]), operand(y, slots[0]))) {
      finding.mark = Mark::Changed;
      finding.changes.push_back({"swap", fmt::format("{},{}", slots[0], slots[1]),
                                 names_of({operand(x, slots[0]), operand(x, slots[1])}),
                                 names_of({operand(y, slots[0]), operand(y, slots[1])})});
      return;
    }
    for (const size_t slot : slots) {
      compare_operand(slot, operand(x, slot), operand(y, slot), finding);
    }
  }

  void compare_operand(size_t slot, const Value* old, const Value* now, Finding& finding) {
    Change change = {"input", std::to_string(slot)};
    if (is_stored(old) && is_stored(now)) {
      if (is_weight(*old) && describe_type(*old) == describe_type(*now)) {
        compare_constants(*old, *now);
        return;
      }
      change = {"constant", change.name, mention_of(old).contents, mention_of(now).contents};
    } else {
      if (old != nullptr) change.before = as_operand(mention_of(old));
      if (now != nullptr) change.after = as_operand(mention_of(now));
    }
    finding.changes.push_back(std::move(change));
    const bool follows =
        old != nullptr && now != nullptr && (is_unpaired(0, old) || is_unpaired(1, now));
    if (!follows) finding.mark = Mark::Changed;
  }

  void compare_defaults(const Value& x, const Value& y) {
    if (x.data && y.data && describe_type(x) == describe_type(y)) compare_constants(x, y);
  }

  /// The constants have one type and shape. Bytes decide, and not digests.
  void compare_constants(const Value& x, const Value& y) {
    if (!compared_.emplace(x.id(), y.id()).second) return;
    if (x.name != y.name && is_stored(&x)) ++difference_.renamed;
    const bool are_dense = x.data && y.data;
    if (are_dense ? identical(*x.data, *y.data) : a_.digests.at(&x) == b_.digests.at(&y)) return;
    WeightChange& change = difference_.weights.emplace_back(x.name, y.name, describe_type(x));
    if (!are_dense) return;
    change.elements = x.data->count();
    measure(*x.data, *y.data, change);
  }

  /// Notes the unread constants of one side whose contents the other has nowhere.
  void note_unread_constants(size_t side) {
    std::unordered_set<uint64_t> others;
    for (const auto& [value, digest] : (side == 0 ? b_ : a_).digests) others.insert(digest);
    std::map<Id, const Value*> lone;
    for (const auto& [value, digest] : (side == 0 ? a_ : b_).digests) {
      if (value->uses().empty() && !others.contains(digest)) lone[value->id()] = value;
    }
    for (const auto& [id, value] : lone) {
      WeightChange& change = difference_.weights.emplace_back();
      (side == 0 ? change.before : change.after) = value->name;
      change.type = describe_type(*value);
      change.elements = change.changed_elements = value->data ? value->data->count() : 0;
    }
  }

  const FlatGraph& a_;
  const FlatGraph& b_;
  Alignment partners_;
  Difference& difference_;
  Correspondence& correspondence_;
  std::vector<Finding> findings_;
  std::set<std::pair<Id, Id>> compared_;
};

}  // namespace

Compared compare_models(const Model& a, const Model& b) {
  Compared compared;
  Interfaces& partners = compared.difference.partners;
  partners = pair_interfaces(a, b);
  compare_headers(a, b, compared.difference);
  const auto inputs = kinds_of(partners.inputs, b.graph->inputs().size());
  const auto outputs = kinds_of(partners.outputs, b.graph->outputs().size());
  const FlatGraph first(a, inputs[0], outputs[0]);
  const FlatGraph second(b, inputs[1], outputs[1]);
  Comparer(first, second, compared).run();
  return compared;
}

}  // namespace onnx_rewrite::diff
