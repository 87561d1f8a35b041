#include "passes/interface/rename_identifiers.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "ir/axis_formula.h"

namespace onnx_rewrite::passes {
namespace {

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"auto",   "break",  "case",     "char",   "const",    "continue", "default",  "do",
     "double", "else",   "enum",     "extern", "float",    "for",      "goto",     "if",
     "int",    "long",   "register", "return", "short",    "signed",   "sizeof",   "static",
     "struct", "switch", "typedef",  "union",  "unsigned", "void",     "volatile", "while"});

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         is_digit(letter);
}

bool is_identifier(const std::string& name) {
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_word_letter) &&
         std::ranges::find(kKeywords, name) == kKeywords.end();
}

/// "/layer1/conv" gives "layer1_conv", "onnx::Add_4" gives "onnx_Add_4", and "12" gives "v_12".
std::string stem_of(const std::string& name) {
  std::string stem;
  for (const char letter : name) {
    if (is_word_letter(letter)) {
      stem += letter;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  return is_identifier(stem) ? stem : "v_" + stem;
}

/// Equal names stay equal and different ones different, so every scope means what it did.
class Namespace {
 public:
  void add(std::string& name) { names_.push_back(&name); }
  void keep(const std::string& name) { kept_.insert(name); }

  NameMap rename() {
    std::unordered_set<std::string> taken;
    for (const std::string* name : names_) taken.insert(*name);
    std::unordered_map<std::string, size_t> last_suffix;
    NameMap renamed;
    for (std::string* name : names_) {
      if (name->empty() || is_identifier(*name) || kept_.contains(*name)) continue;
      const auto [entry, is_new] = renamed.try_emplace(*name);
      if (is_new) {
        const std::string stem = stem_of(*name);
        entry->second = stem;
        while (!taken.insert(entry->second).second) {
          entry->second = stem + "_" + std::to_string(++last_suffix[stem]);
        }
      }
      *name = entry->second;
    }
    return renamed;
  }

 private:
  std::vector<std::string*> names_;
  std::unordered_set<std::string> kept_;
};

class Renamer {
 public:
  Renamed run(Model& model, bool with_interface) {
    for (Graph* root : model.roots()) {
      for_each_graph(*root, [&](Graph& graph) {
        add_graph(graph, !with_interface && &graph == model.graph.get());
      });
    }
    return {values_.rename(), nodes_.rename(), graphs_.rename(), axes_.rename()};
  }

 private:
  void add_graph(Graph& graph, bool keeps_interface) {
    graphs_.add(graph.name);
    for (Value* input : graph.inputs()) add_value(input->name, input->declared, keeps_interface);
    for (Port& port : graph.ports()) add_value(port.name, port.type, keeps_interface);
    for (Value* constant : graph.constants()) {
      if (!constant->uses().empty()) values_.add(constant->name);
    }
    for (Node* node : graph.nodes()) {
      nodes_.add(node->name);
      for (Value* output : node->outputs()) {
        if (output != nullptr) add_value(output->name, output->declared, false);
      }
    }
  }

  void add_value(std::string& name, Type& type, bool is_kept) {
    values_.add(name);
    if (is_kept) values_.keep(name);
    add_axes(type, is_kept);
  }

  void add_axes(Type& type, bool is_kept) {
    // Such a type is written as it was read.
    is_kept = is_kept || !type.extras.empty();
    if (type.inner) {
      const auto own = std::make_shared<Type>(*type.inner);
      type.inner = own;
      add_axes(*own, is_kept);
    }
    if (!type.shape) return;
    for (Axis& axis : *type.shape) {
      // A real name in place of "?" would promise that those axes are equal.
      if (is_kept || !axis.has_meaningful_name()) axes_.keep(axis.name);
      axes_.add(axis.name);
    }
  }

  Namespace values_;
  Namespace nodes_;
  Namespace graphs_;
  Namespace axes_;
};

}  // namespace

Renamed rename_identifiers(Model& model, bool with_interface) {
  return Renamer().run(model, with_interface);
}

bool has_readable_name(const Axis& axis, const Graph& graph) {
  if (!axis.has_meaningful_name()) return false;
  const auto is_in_word = [](char letter) { return is_word_letter(letter) || letter == '.'; };
  if (std::ranges::all_of(axis.name, is_in_word)) return !is_digit(axis.name.front());
  return axis.name.find_first_of("(/") == std::string::npos &&
         AxisFormula::read(axis.name, input_axis_names(graph)).has_value();
}

size_t name_input_axes(Model& model) {
  Graph& graph = *model.graph;
  std::set<std::string> taken = input_axis_names(graph);
  NameMap renamed;
  size_t count = 0;
  for (Value* input : graph.inputs()) {
    Type& type = input->declared;
    for (size_t index = 0; type.shape && index < type.shape->size(); ++index) {
      Axis& axis = (*type.shape)[index];
      if (axis.is_static() || has_readable_name(axis, graph)) continue;
      std::string name = stem_of(input->name) + "_axis" + std::to_string(index);
      while (!taken.insert(name).second) name += '_';
      if (axis.has_meaningful_name()) name = renamed.try_emplace(axis.name, name).first->second;
      axis = {.name = name};
      // Otherwise the type is written as it was read.
      type.extras.clear();
      ++count;
    }
  }
  for (Port& port : graph.ports()) {
    for (size_t index = 0; port.type.shape && index < port.type.shape->size(); ++index) {
      std::string& name = (*port.type.shape)[index].name;
      if (renamed.contains(name)) name = renamed[name];
    }
  }
  return count;
}

}  // namespace onnx_rewrite::passes
