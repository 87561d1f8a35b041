// Joins two models. Both are taken to one opset, and the second is then copied into the first: its
// functions, its nodes, and those inputs that nothing feeds. Where names clash, the second gives
// way. The oracle runs the two originals one after the other.

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "io/layout.h"
#include "ir/axis_formula.h"
#include "ir/clone.h"
#include "ir/error.h"
#include "passes/interface/stages.h"
#include "passes/opset/convert_opset.h"
#include "schema/schema.h"
#include "verify/free_run.h"
#include "verify/lock_step.h"

namespace onnx_rewrite::passes {
namespace {

/// Where one input of the second model gets its data.
struct Feed {
  bool is_connected;
  /// A position among the first model's outputs if it is connected, else among the merged inputs.
  size_t index;
};

struct MergedModel {
  Model model;
  std::vector<Feed> feeds = {};
  /// The positions of the first model's outputs that stay outputs.
  std::vector<size_t> kept_outputs = {};
  Strings notes = {};
};

/// By the position of the second model's input, that of the first one's output.
std::map<size_t, size_t> connections_of(const Graph& first, const Graph& second,
                                        const Strings& texts) {
  Strings outputs;
  for (const Port& port : first.ports()) outputs.push_back(port.name);
  Strings inputs;
  for (const Value* input : second.inputs()) inputs.push_back(input->name);
  const auto position = [](const Strings& names, const std::string& name, std::string_view role) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail(R"(no {} model is named "{}"; there are {})", role, name, fmt::join(names, ", "));
    }
    return static_cast<size_t>(found - names.begin());
  };
  std::map<size_t, size_t> connections;
  for (const std::string& text : texts) {
    const size_t cut = text.find('=');
    if (cut == std::string::npos) fail(R"(the connection "{}" is not OUTPUT=INPUT)", text);
    const size_t output = position(outputs, text.substr(0, cut), "output of the first");
    const size_t input = position(inputs, text.substr(cut + 1), "input of the second");
    if (!connections.emplace(input, output).second) {
      fail(R"(input "{}" is connected twice)", inputs[input]);
    }
  }
  return connections;
}

/// Whether some data has both types.
bool may_be_same_type(const Type& a, const Type& b) {
  if (a.kind == TypeKind::Unknown || b.kind == TypeKind::Unknown) return true;
  if (a.kind != b.kind || a.element != b.element) return false;
  if (a.inner && b.inner) return may_be_same_type(*a.inner, *b.inner);
  const auto may_be_equal = [](const Axis& x, const Axis& y) {
    return !x.is_static() || !y.is_static() || x.size == y.size;
  };
  return !a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, may_be_equal);
}

/// Another domain has no converter, so its nodes must mean the same at the later version.
void raise_domain(Model& model, const std::string& domain, int version) {
  for (Node* node : all_nodes(model)) {
    if (node->domain != domain || node->opset == version) continue;
    const schema::Operator* before = schema::find_operator(node->op_type, node->opset, domain);
    const schema::Operator* after = schema::find_operator(node->op_type, version, domain);
    const bool is_same = before != nullptr && after != nullptr && before->since == after->since;
    if (!is_same && model.functions.called_by(*node) == nullptr) {
      fail(*node, R"(it is of version {} of the domain "{}", and the other model of version {})",
           node->opset, domain, version);
    }
    node->opset = version;
  }
  for (const Graph* root : model.roots()) {
    if (root->opset(domain) != 0) root->opsets()[domain] = version;
  }
}

Model at_opsets(const Model& model, const Opsets& opsets) {
  const int own = model.graph->opset();
  Model copy =
      own == 0 || own == opsets.at("") ? clone(model) : convert_opset(model, opsets.at(""));
  for (const auto& [domain, version] : opsets) {
    if (!domain.empty()) raise_domain(copy, domain, version);
  }
  return copy;
}

class Merger {
 public:
  Merger(Model first, Model second)
      : merged_{std::move(first)}, second_(std::move(second)), graph_(*merged_.model.graph) {
    for (const Value* input : graph_.inputs()) reserve_names(input->name, input->declared);
    for (const Port& port : graph_.ports()) reserve_names(port.name, port.type);
  }

  MergedModel run(const std::map<size_t, size_t>& connections) {
    const Id last_own_id = *merged_.model.last_id;
    copy_functions();
    const Values arguments = feed_inputs(connections);
    const InlinedBody copy = inline_body(*second_.graph, graph_, arguments);

    for (size_t index = graph_.ports().size(); index-- > 0;) {
      const auto reads_it = [&](const auto& connection) { return connection.second == index; };
      if (std::ranges::any_of(connections, reads_it)) {
        graph_.erase_output(index);
      } else {
        merged_.kept_outputs.insert(merged_.kept_outputs.begin(), index);
      }
    }
    add_outputs(copy.outputs);
    adopt_nodes(last_own_id);

    Model& model = merged_.model;
    model.ir_version = std::max(model.ir_version, second_.ir_version);
    for (const auto& entry : second_.metadata) {
      const auto has_its_key = [&](const auto& own) { return own.first == entry.first; };
      if (std::ranges::none_of(model.metadata, has_its_key)) model.metadata.push_back(entry);
    }
    return std::move(merged_);
  }

 private:
  void reserve_names(const std::string& name, const Type& type) {
    names_.insert(name);
    for (const Axis& axis : type.shape.value_or(std::vector<Axis>())) axis_names_.insert(axis.name);
  }

  static std::string unused_name(const std::string& wanted, std::set<std::string>& taken) {
    std::string name = wanted;
    for (int suffix = 2; !taken.insert(name).second; ++suffix) {
      name = fmt::format("{}_{}", wanted, suffix);
    }
    return name;
  }

  std::string claim_name(const std::string& wanted, std::string_view role) {
    std::string name = unused_name(wanted, names_);
    if (name != wanted) {
      merged_.notes.push_back(
          fmt::format(R"(the second model's {} "{}" is now "{}")", role, wanted, name));
    }
    return name;
  }

  void copy_functions() {
    std::set<std::string> taken;
    for (const Function& function : merged_.model.functions) taken.insert(function.name);
    std::map<const Function*, std::string> names;
    for (const Function& function : second_.functions) {
      names[&function] = unused_name(function.name, taken);
    }
    for (Node* node : all_nodes(second_)) {
      if (const Function* called = second_.functions.called_by(*node))
        node->op_type = names[called];
    }
    for (const Function& function : second_.functions) {
      auto body = std::make_unique<Graph>(merged_.model.last_id, function.body->opsets());
      for (const Value* input : function.body->inputs())
        body->add_input(input->name, input->declared);
      const Values outputs = inline_body(*function.body, *body, body->inputs()).outputs;
      for (size_t index = 0; index < outputs.size(); ++index) {
        body->add_output(*outputs[index], function.body->ports()[index]);
      }
      merged_.model.functions.add({function.domain, names[&function], function.overload,
                                   function.attribute_names, function.attribute_defaults,
                                   std::move(body), function.extras});
    }
  }

  /// The second model's axes take the names of those that feed them.
  void bind_axes(const Type& own, const Type& fed) {
    for (size_t axis = 0; own.shape && fed.shape && axis < own.shape->size(); ++axis) {
      const Axis& name = (*own.shape)[axis];
      const Axis& source = (*fed.shape)[axis];
      if (name.has_meaningful_name() && source.has_meaningful_name())
        axes_.emplace(name.name, source);
    }
  }

  /// Any other axis gets a name of its own, since equal names promise equal sizes.
  Type with_merged_axes(Type type) {
    if (!type.shape) return type;
    const std::set<std::string> known = input_axis_names(*second_.graph);
    for (Axis& axis : *type.shape) {
      if (!axis.has_meaningful_name()) continue;
      const std::string name = axis.name;
      if (!axes_.contains(name)) axes_[name] = {.name = unused_name(name, axis_names_)};
      axis = axes_[name];
      // A formula would be read in the first model's names.
      if (AxisFormula::read(name, known) && mentions_taken_name(name, known)) axis = {};
      if (axis.name != name) type.extras.clear();
    }
    return type;
  }

  bool mentions_taken_name(const std::string& formula, const std::set<std::string>& known) const {
    const std::optional<AxisFormula> parsed = AxisFormula::read(formula, known);
    return std::ranges::any_of(parsed->names(), [&](const std::string& name) {
      return axes_.contains(name) ? axes_.at(name).name != name : axis_names_.contains(name);
    });
  }

  /// Null unless the first model has an input of the same name that can serve both.
  Value* shared_input(const Value& own) {
    const auto found = std::ranges::find(graph_.inputs(), own.name, &Value::name);
    if (found == graph_.inputs().end() || own.data || (*found)->data ||
        !may_be_same_type(own.declared, (*found)->declared)) {
      return nullptr;
    }
    Type& type = (*found)->declared;
    bind_axes(own.declared, type);
    if (!type.shape) type.shape = with_merged_axes(own.declared).shape;
    for (size_t axis = 0; own.declared.shape && axis < type.shape->size(); ++axis) {
      if ((*own.declared.shape)[axis].is_static())
        (*type.shape)[axis] = (*own.declared.shape)[axis];
    }
    merged_.notes.push_back(fmt::format(R"(both models read the input "{}")", own.name));
    return *found;
  }

  Values feed_inputs(const std::map<size_t, size_t>& connections) {
    const Values& inputs = second_.graph->inputs();
    Values arguments(inputs.size());
    for (const auto& [input, output] : connections) {
      const Port& port = graph_.ports()[output];
      if (!may_be_same_type(port.type, inputs[input]->declared)) {
        fail(R"(output "{}" is {}, so it cannot feed input "{}", which is {})", port.name,
             describe(port.type), inputs[input]->name, describe(inputs[input]->declared));
      }
      bind_axes(inputs[input]->declared, port.type);
      arguments[input] = graph_.outputs()[output];
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (arguments[index] == nullptr) arguments[index] = shared_input(*inputs[index]);
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Value& own = *inputs[index];
      if (arguments[index] == nullptr) {
        arguments[index] =
            &graph_.add_input(claim_name(own.name, "input"), with_merged_axes(own.declared));
        arguments[index]->data = own.data;
        arguments[index]->extras = own.extras;
      }
      const size_t position =
          std::ranges::find(graph_.inputs(), arguments[index]) - graph_.inputs().begin();
      const bool is_connected = connections.contains(index);
      merged_.feeds.push_back({is_connected, is_connected ? connections.at(index) : position});
    }
    return arguments;
  }

  void add_outputs(const Values& outputs) {
    // The names of the connected outputs are free again.
    names_.clear();
    for (const Value* input : graph_.inputs()) names_.insert(input->name);
    for (const Port& port : graph_.ports()) names_.insert(port.name);
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Port& port = second_.graph->ports()[index];
      graph_.add_output(*outputs[index], {claim_name(port.name, "output"),
                                          with_merged_axes(port.type), port.extras});
    }
  }

  /// The copies still have the second model's origins, names and axis names.
  void adopt_nodes(Id last_own_id) {
    for (Node* node : all_nodes(merged_.model)) {
      if (node->id() <= last_own_id) continue;
      node->origin = node->id();
      for (Value* output : node->outputs()) {
        if (output != nullptr) output->declared = with_merged_axes(output->declared);
      }
    }
    const std::vector<Node*> nodes = graph_.nodes();
    const Strings names = io::unique_node_names(nodes);
    for (size_t index = 0; index < nodes.size(); ++index) nodes[index]->name = names[index];
  }

  MergedModel merged_;
  Model second_;
  Graph& graph_;
  /// Of the merged inputs and outputs, and of their axes.
  std::set<std::string> names_;
  std::set<std::string> axis_names_;
  /// What each of the second model's axis names becomes.
  std::map<std::string, Axis> axes_;
};

MergedModel merge_models(const Model& first, const Model& second, const Strings& connect) {
  const auto connections = connections_of(*first.graph, *second.graph, connect);
  Opsets opsets = first.graph->opsets();
  for (const auto& [domain, version] : second.graph->opsets()) {
    opsets[domain] = std::max(opsets[domain], version);
  }
  if (opsets.contains("")) opsets[""] = std::max(opsets[""], kOldestOpset);
  const auto settled = [&](const Model& model, const char* which) {
    return with_context([&] { return fmt::format("the {} model", which); },
                        [&] { return at_opsets(model, opsets); });
  };
  Model joined = settled(first, "first");
  joined.graph->opsets().insert(opsets.begin(), opsets.end());
  MergedModel merged = Merger(std::move(joined), settled(second, "second")).run(connections);

  std::string summary = connect.empty()
                            ? "the models were merged side by side"
                            : fmt::format("the models were merged: {}", fmt::join(connect, ", "));
  if (first.graph->opset() != second.graph->opset())
    summary += fmt::format(", at opset {}", opsets[""]);
  merged.notes.insert(merged.notes.begin(), summary);
  return merged;
}

}  // namespace

Proposed merge_second_model(Job& job) {
  MergedModel merged = merge_models(job.model, *job.second_model, job.options.connect);
  if (job.target != nullptr) {
    for (const Node* node : all_nodes(merged.model)) {
      job.loaded_nodes.try_emplace(node->origin, label_of(*node));
    }
  }
  for (std::string& note : merged.notes)
    job.result.conversions.push_back({"merge", std::move(note)});
  const auto one_after_the_other = [&job, feeds = merged.feeds, kept = merged.kept_outputs](
                                       const Data& inputs, uint64_t seed) {
    const Data own(inputs.begin(), inputs.begin() + std::ssize(job.model.graph->inputs()));
    const Data between = verify::run_alone(job.model, own, seed);
    Data fed;
    for (const Feed& feed : feeds)
      fed.push_back((feed.is_connected ? between : inputs)[feed.index]);
    Data outputs;
    for (const size_t index : kept) outputs.push_back(between[index]);
    std::ranges::move(verify::run_alone(*job.second_model, fed, seed), std::back_inserter(outputs));
    return outputs;
  };
  return Proposal{.subject = "the merge",
                  .model = std::move(merged.model),
                  .oracle =
                      [&job, one_after_the_other](const Model& joined) {
                        return verify::verify_against(one_after_the_other, joined,
                                                      job.early_verify_options(joined));
                      },
                  .record = [&job] { job.second_model.reset(); }};
}

}  // namespace onnx_rewrite::passes
