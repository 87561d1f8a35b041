#include "tests/verify/edits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <sstream>

#include "io/model_file.h"
#include "ir/clone.h"
#include "ir/order.h"

namespace onnx_rewrite::testing {
namespace {

std::map<std::string, Value*> values_of(const Model& model) {
  std::map<std::string, Value*> values;
  const auto note = [&](const Values& some) {
    for (Value* value : some) {
      if (value != nullptr) values.emplace(value->name, value);
    }
  };
  for (Graph* root : model.roots()) {
    note(root->constants());
    for_each_graph(*root, [&](const Graph& graph) {
      note(graph.inputs());
      for (const Node* node : graph.nodes()) note(node->outputs());
    });
  }
  return values;
}

std::set<std::string> words_of(std::string code) {
  std::ranges::replace_if(code, [](unsigned char c) { return !std::isalnum(c) && c != '_'; }, ' ');
  std::istringstream stream(code);
  return {std::istream_iterator<std::string>(stream), {}};
}

Value& build(Model& model, const Edit& edit, Graph& graph, JournalEntry& entry) {
  const std::map<std::string, Value*> values = values_of(model);
  if (values.contains(edit.code)) return *values.at(edit.code);
  Strings inputs;
  Values arguments;
  for (const std::string& word : words_of(edit.code)) {
    if (!values.contains(word) || word == "r") continue;
    inputs.push_back("float " + word);
    arguments.push_back(values.at(word));
  }
  const Model fragment =
      model_of(fmt::format("g ({}) => (float r) {{ {} }}", fmt::join(inputs, ","), edit.code));
  const InlinedBody inlined = inline_body(*fragment.graph, graph, arguments);
  for (Node* node : inlined.nodes) {
    node->origin = entry.origin;
    entry.added_nodes.push_back(node->id());
  }
  inlined.outputs.front()->name = edit.target + "_new";
  return *inlined.outputs.front();
}

void erase_dead_nodes(const Graph& graph) {
  std::vector<Node*> order = topological_order(graph);
  std::ranges::reverse(order);
  const auto is_unused = [](const Value* value) { return !value || value->uses().empty(); };
  for (Node* node : order) {
    if (std::ranges::all_of(node->outputs(), is_unused)) Graph::erase(*node);
  }
}

}  // namespace

Model model_of(const std::string& text) {
  const std::string header = R"(<ir_version: 9, opset_import: ["": 18, "vendor": 1]>)";
  return io::parse_model_text(text.starts_with('<') ? text : header + text);
}

Value& value_named(const Model& model, const std::string& name) {
  return *values_of(model).at(name);
}

verify::Rewrite rewrite_by(std::vector<Edit> edits) {
  return [edits = std::move(edits)](Model& model, const verify::Constraints& constraints) {
    Journal journal;
    for (const Edit& edit : edits) {
      if (journal.size() == constraints.max_edits) break;
      if (!values_of(model).contains(edit.target)) continue;
      Value& target = value_named(model, edit.target);
      JournalEntry entry = {edit.rewrite, target.producer() ? target.producer()->origin : 0};
      if (constraints.bans.contains({entry.rewrite, entry.origin})) continue;
      Value& replacement = build(model, edit, target.graph(), entry);
      Graph::replace_uses(target, replacement);
      erase_dead_nodes(target.graph());
      entry.replacements = {{target.id(), replacement.id()}};
      journal.push_back(entry);
    }
    return journal;
  };
}

verify::Report verify_edits(const std::string& text, std::vector<Edit> edits,
                            const verify::Options& options) {
  return verify::rewrite_and_verify(model_of(text), rewrite_by(std::move(edits)), options).report;
}

}  // namespace onnx_rewrite::testing
