// Edits of what a model calls things, which change no arithmetic: names, metadata, and the class
// labels that ZipMap pairs with probabilities.

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "ir/axis_formula.h"
#include "ir/error.h"
#include "passes/common/unused.h"
#include "passes/interface/stages.h"
#include "shape/declared_types.h"

namespace onnx_rewrite::passes {
namespace {

/// The names of the inputs and outputs, or of their axes.
struct InterfaceNames {
  std::set<std::string> values;
  std::set<std::string> axes;

  void add(const std::string& name, const Type& type) {
    values.insert(name);
    for (const Axis& axis : type.shape.value_or(std::vector<Axis>())) {
      if (axis.has_meaningful_name()) axes.insert(axis.name);
    }
  }
};

/// The part of `wanted` that concerns `names`. All are renamed at once, so two may change places.
NamedTexts renaming_of(const std::set<std::string>& names, const NamedTexts& wanted,
                       std::string_view clash) {
  NamedTexts renaming;
  NamedTexts old_by_new;
  for (const std::string& name : names) {
    const auto found = wanted.find(name);
    const std::string& next = found != wanted.end() ? renaming[name] = found->second : name;
    if (const auto [entry, is_new] = old_by_new.emplace(next, name); !is_new) {
      fail(R"("{}" and "{}" cannot both be named "{}": {})", entry->second, name, next, clash);
    }
  }
  return renaming;
}

/// Also within a formula such as "past + length".
std::string renamed_axis(const std::string& name, const NamedTexts& renaming,
                         const std::set<std::string>& known) {
  if (const auto found = renaming.find(name); found != renaming.end()) return found->second;
  if (!AxisFormula::read(name, known)) return name;
  std::string text;
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::clamp(name.find_first_of("+-*/(), ", start), start + 1, name.size());
    const std::string word = name.substr(start, end - start);
    text += renaming.contains(word) ? renaming.at(word) : word;
    start = end;
  }
  return text;
}

void rename_axes(Graph& main, const NamedTexts& renaming, const std::set<std::string>& known) {
  const auto rename_in = [&](Type& type) {
    if (!type.shape) return;
    for (Axis& axis : *type.shape) {
      const std::string next = renamed_axis(axis.name, renaming, known);
      // With extras, a type is written as it was read.
      if (std::exchange(axis.name, next) != next) type.extras.clear();
    }
  };
  for_each_graph(main, [&](Graph& graph) {
    for (Value* input : graph.inputs()) rename_in(input->declared);
    for (Port& port : graph.ports()) rename_in(port.type);
    for (const Node* node : graph.nodes()) {
      for (Value* output : node->outputs()) {
        if (output != nullptr) rename_in(output->declared);
      }
    }
  });
}

/// Null unless a ZipMap gives the value, perhaps through Identity nodes.
const Node* zipmap_behind(const Value& value) {
  const Node* node = value.producer();
  while (node != nullptr && node->is("Identity") && node->input(0) != nullptr) {
    node = node->input(0)->producer();
  }
  const bool is_zipmap =
      node != nullptr && node->op_type == "ZipMap" && node->domain == "ai.onnx.ml";
  return is_zipmap && node->input(0) != nullptr ? node : nullptr;
}

Strings class_labels_of(const Node& zipmap) {
  auto labels = zipmap.get<Strings>("classlabels_strings", {});
  for (const int64_t label : zipmap.get<Ints>("classlabels_int64s", {})) {
    labels.push_back(std::to_string(label));
  }
  return labels;
}

}  // namespace

Proposed drop_zipmaps(Job& job) {
  constexpr size_t kLabelsShown = 10;
  Graph& graph = *job.model.graph;
  job.infer_facts();
  bool has_dropped = false;
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Node* zipmap = zipmap_behind(*graph.outputs()[index]);
    if (zipmap == nullptr) continue;
    Strings labels = class_labels_of(*zipmap);
    Port& port = graph.ports()[index];
    port.type = shape::type_of_fact(fact_of(zipmap->input(0)));
    if (!port.type.shape || port.type.shape->empty()) {
      port.type = {TypeKind::Tensor, DataType::Float, std::vector<Axis>(2)};
    }
    port.type.shape->back() = {std::ssize(labels)};
    graph.sink().set_input(index, zipmap->input(0));
    if (labels.size() > kLabelsShown) {
      labels.resize(kLabelsShown);
      labels.emplace_back("...");
    }
    job.result.conversions.push_back(
        {"zipmap", fmt::format(R"(output "{}" is now {}, with a column for each class: {})",
                               port.name, describe(port.type), fmt::join(labels, ", "))});
    has_dropped = true;
  }
  if (!has_dropped) job.result.warnings.emplace_back("no output comes from a ZipMap");
  erase_unused(job.model);
  job.has_facts = false;
  return {};
}

Proposed rename_as_asked(Job& job) {
  Graph& graph = *job.model.graph;
  const NamedTexts& wanted = job.options.rename;
  InterfaceNames names;
  for (const Value* input : graph.inputs()) names.add(input->name, input->declared);
  for (const Port& port : graph.ports()) names.add(port.name, port.type);
  for (const auto& [old, next] : wanted) {
    if (next.empty()) fail(R"("{}" cannot be renamed to nothing)", old);
    if (names.values.contains(old) || names.axes.contains(old)) continue;
    names.values.merge(names.axes);
    fail(R"(no input, output or axis of the result is named "{}"; there are {})", old,
         fmt::join(names.values, ", "));
  }
  const NamedTexts values = renaming_of(names.values, wanted, "callers go by those names");
  const NamedTexts axes = renaming_of(names.axes, wanted, "that would promise equal sizes");

  // The writer moves any inner value of one of the new names out of the way.
  const auto rename = [&](std::string& name) {
    if (const auto found = values.find(name); found != values.end()) name = found->second;
  };
  for (Value* input : graph.inputs()) rename(input->name);
  for (Port& port : graph.ports()) rename(port.name);
  rename_axes(graph, axes, names.axes);
  job.result.renamed.values = values;
  job.result.renamed.axes = axes;
  return {};
}

Proposed edit_metadata(Job& job) {
  auto& metadata = job.model.metadata;
  const auto note = [&](const std::string& key, std::string_view change) {
    job.result.conversions.push_back({"metadata", fmt::format(R"(metadata "{}" {})", key, change)});
  };
  for (const std::string& pattern : job.options.drop_metadata) {
    const size_t count = std::erase_if(metadata, [&](const auto& entry) {
      const bool matches =
          entry.first == pattern || fnmatch(pattern.c_str(), entry.first.c_str(), 0) == 0;
      if (matches) note(entry.first, "was removed");
      return matches;
    });
    if (count == 0)
      job.result.warnings.push_back(fmt::format(R"(there is no metadata "{}")", pattern));
  }
  for (const auto& [key, value] : job.options.metadata) {
    if (key.empty()) fail(R"(the metadata "{}" needs a key)", value);
    const std::string_view replaced = key;
    std::erase_if(metadata, [&](const auto& entry) { return entry.first == replaced; });
    metadata.emplace_back(key, value);
    note(key, "was set");
  }
  return {};
}

}  // namespace onnx_rewrite::passes
