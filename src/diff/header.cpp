#include "diff/header.h"

#include <algorithm>
#include <map>

#include "io/model_notes.h"

namespace onnx_rewrite::diff {
namespace {

using Ports = std::vector<Port>;
using Table = std::map<std::string, std::string>;

Ports inputs_of(const Model& model) {
  Ports ports;
  for (const Value* input : model.graph->inputs()) ports.push_back({input->name, input->declared});
  return ports;
}

Partners pair_ports(const Ports& a, const Ports& b) {
  std::multimap<std::string_view, size_t> unclaimed;
  for (size_t index = 0; index < b.size(); ++index) unclaimed.emplace(b[index].name, index);
  Partners partners(a.size());
  for (size_t index = 0; index < a.size(); ++index) {
    const auto found = unclaimed.lower_bound(a[index].name);
    if (found == unclaimed.end() || found->first != a[index].name) continue;
    partners[index] = found->second;
    unclaimed.erase(found);
  }

  std::vector<size_t> rest;
  for (const auto& [name, index] : unclaimed) rest.push_back(index);
  std::ranges::sort(rest);
  // Where some were also added or removed, only the type tells which were renamed.
  const bool all_renamed =
      std::ssize(rest) == std::ranges::count(partners, std::optional<size_t>());
  auto next = rest.begin();
  for (size_t index = 0; index < a.size(); ++index) {
    if (partners[index]) continue;
    const auto found = std::find_if(next, rest.end(), [&](size_t other) {
      return all_renamed || describe(a[index].type) == describe(b[other].type);
    });
    if (found == rest.end()) continue;
    partners[index] = *found;
    next = found + 1;
  }
  return partners;
}

/// Tells whether types are equal once the names of axes are translated one to one.
class AxisNames {
 public:
  bool same(const Type& a, const Type& b) {
    if (a.kind != b.kind || a.element != b.element) return false;
    if (a.kind == TypeKind::Other) return a.extras == b.extras;
    if (a.inner && b.inner) return same(*a.inner, *b.inner);
    if (!a.shape || !b.shape) return !a.shape && !b.shape;
    return std::ranges::equal(*a.shape, *b.shape,
                              [&](const Axis& x, const Axis& y) { return same(x, y); });
  }

 private:
  bool same(const Axis& a, const Axis& b) {
    if (a.is_static() || b.is_static()) return a.size == b.size;
    if (!a.has_meaningful_name() || !b.has_meaningful_name()) {
      return a.has_meaningful_name() == b.has_meaningful_name();
    }
    return forward_.emplace(a.name, b.name).first->second == b.name &&
           backward_.emplace(b.name, a.name).first->second == a.name;
  }

  Table forward_;
  Table backward_;
};

void compare_ports(const std::string& role, const Ports& a, const Ports& b,
                   const Partners& partners, AxisNames& axes, Difference& difference) {
  const auto note = [&](Change change, bool is_only_a_name = false) {
    change.kind.insert(0, role);
    difference.interface.push_back(std::move(change));
    if (!is_only_a_name) difference.interface_differs_beyond_names = true;
  };
  std::vector<size_t> kept;
  for (const auto& partner : partners) {
    if (partner) kept.push_back(*partner);
  }
  // Ports that only make room for an added one have not moved.
  const bool is_reordered = !std::ranges::is_sorted(kept);
  std::ranges::sort(kept);

  for (size_t index = 0; index < a.size(); ++index) {
    const Port& old = a[index];
    if (!partners[index]) {
      note({"", old.name, describe(old.type), {}});
      continue;
    }
    const Port& now = b[*partners[index]];
    if (old.name != now.name) note({"_name", old.name, old.name, now.name}, true);
    const bool is_same = axes.same(old.type, now.type);
    if (!is_same || describe(old.type) != describe(now.type)) {
      note({"_type", old.name, describe(old.type), describe(now.type)}, is_same);
    }
    if (is_reordered && index != *partners[index]) {
      note({"_position", old.name, std::to_string(index), std::to_string(*partners[index])});
    }
  }
  for (size_t index = 0; index < b.size(); ++index) {
    if (!std::ranges::binary_search(kept, index)) {
      note({"", b[index].name, {}, describe(b[index].type)});
    }
  }
}

void compare_defaults(const Model& a, const Model& b, Difference& difference) {
  const auto default_of = [](const Value& input) -> std::optional<std::string> {
    if (!input.data) return std::nullopt;
    return describe(*input.data);
  };
  const Partners& partners = difference.partners.inputs;
  for (size_t index = 0; index < partners.size(); ++index) {
    if (!partners[index]) continue;
    const Value& old = *a.graph->inputs()[index];
    const Value& now = *b.graph->inputs()[*partners[index]];
    if (default_of(old) == default_of(now)) continue;
    difference.interface.push_back({"input_default", old.name, default_of(old), default_of(now)});
    difference.interface_differs_beyond_names = true;
  }
}

void compare_tables(const std::string& kind, const Table& a, const Table& b,
                    std::vector<Change>& changes) {
  std::map<std::string, Change> all;
  for (const auto& [key, value] : a) all[key].before = value;
  for (const auto& [key, value] : b) all[key].after = value;
  for (const auto& [key, change] : all) {
    if (change.before != change.after) changes.push_back({kind, key, change.before, change.after});
  }
}

Table opsets_of(const Model& model) {
  Table table;
  for (const auto& [domain, version] : model.graph->opsets()) {
    table[domain.empty() ? "ai.onnx" : domain] = std::to_string(version);
  }
  return table;
}

Table fields_of(const Model& model) {
  Table table = io::model_notes(model);
  table["ir_version"] = std::to_string(model.ir_version);
  if (!model.producer_name.empty()) table["producer_name"] = model.producer_name;
  if (!model.producer_version.empty()) table["producer_version"] = model.producer_version;
  return table;
}

}  // namespace

Interfaces pair_interfaces(const Model& a, const Model& b) {
  return {pair_ports(inputs_of(a), inputs_of(b)), pair_ports(a.graph->ports(), b.graph->ports())};
}

void compare_headers(const Model& a, const Model& b, Difference& difference) {
  AxisNames axes;
  compare_ports("input", inputs_of(a), inputs_of(b), difference.partners.inputs, axes, difference);
  compare_defaults(a, b, difference);
  compare_ports("output", a.graph->ports(), b.graph->ports(), difference.partners.outputs, axes,
                difference);
  compare_tables("opset", opsets_of(a), opsets_of(b), difference.opsets);
  compare_tables("field", fields_of(a), fields_of(b), difference.metadata);
  compare_tables("property", {a.metadata.begin(), a.metadata.end()},
                 {b.metadata.begin(), b.metadata.end()}, difference.metadata);
}

}  // namespace onnx_rewrite::diff
