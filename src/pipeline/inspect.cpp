#include "pipeline/inspect.h"

#include <algorithm>

#include "api/common.h"
#include "passes/interface/input_shapes.h"
#include "io/model_file.h"
#include "io/model_notes.h"
#include "io/sparse_tensor.h"
#include "ir/clone.h"
#include "ir/fact.h"
#include "passes/common/unused.h"
#include "shape/infer.h"

namespace onnx_rewrite {
namespace {

using report::PortSummary;

constexpr size_t kLargestTensors = 10;

/// The work of a node can't be told from its shapes.
struct UnknownWork : std::exception {};

const Dims& dims_of(const Value* value, size_t least_rank = 1) {
  const Fact& fact = fact_of(value);
  if (!fact.has_rank() || fact.dims->size() < least_rank) throw UnknownWork();
  return *fact.dims;
}

/// Each element of `each` meets one filter of the weight.
Dim convolution_work(const Value* each, const Value* weight) {
  return product(dims_of(each, 0)) * product(std::span(dims_of(weight)).subspan(1));
}

Dim product_work(const Node& node) {
  const bool is_transposed = node.get<int64_t>("transA", 0) != 0;
  const Dims& left = dims_of(node.input(0), is_transposed ? 2 : 1);
  return product(dims_of(node.output(), 0)) * left[left.size() - (is_transposed ? 2 : 1)];
}

/// Each step multiplies the input and the state by all of W and R.
Dim recurrent_work(const Node& node) {
  return product(std::span(dims_of(node.input(0), 3)).first(2)) *
         (product(dims_of(node.input(1))) + product(dims_of(node.input(2))));
}

Dim einsum_work(const Node& node) {
  if (node.inputs().size() < 2) return 0;
  auto equation = node.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) throw UnknownWork();
  // The result's elements, times the size of each letter that is summed over.
  Dim work = product(dims_of(node.output(), 0));
  std::string seen = equation.substr(arrow);
  size_t begin = 0;
  for (const Value* input : node.inputs()) {
    const size_t end = std::min(equation.find(',', begin), arrow);
    const std::string term = equation.substr(std::min(begin, end), end - std::min(begin, end));
    const Dims& dims = dims_of(input, term.size() - std::ranges::count(term, '.'));
    for (size_t at = 0; at < term.size(); ++at) {
      if (term[at] == '.' || seen.find(term[at]) != std::string::npos) continue;
      seen += term[at];
      work = work * dims[at < term.find('.') ? at : dims.size() - (term.size() - at)];
    }
    begin = end + 1;
  }
  return work;
}

/// Queries meet keys, and their weights meet values.
Dim attention_work(const Node& node) {
  const Dims& keys = dims_of(node.input(1), 3);
  Dim length = keys[keys.size() - 2];
  if (node.input(4) != nullptr) length = length + dims_of(node.input(4), 4)[2];
  return (product(dims_of(node.input(0))) + product(dims_of(node.output()))) * length;
}

Dim work_of_other_domain(const Node& /*node*/) {
  throw UnknownWork();
}

/// Null for an operator that has no multiply-accumulates to speak of.
auto work_rule_for(const Node& node) -> Dim (*)(const Node&) {
  const auto convolution = [](const Node& n) { return convolution_work(n.output(), n.input(1)); };
  static const std::map<std::string, Dim (*)(const Node&)> kRules = {
      {"Attention", attention_work},
      {"Conv", convolution},
      {"ConvInteger", convolution},
      {"ConvTranspose", [](const Node& n) { return convolution_work(n.input(0), n.input(1)); }},
      {"DeformConv", convolution},
      {"Einsum", einsum_work},
      {"GRU", recurrent_work},
      {"Gemm", product_work},
      {"LSTM", recurrent_work},
      {"MatMul", product_work},
      {"MatMulInteger", product_work},
      {"QLinearConv", [](const Node& n) { return convolution_work(n.output(), n.input(3)); }},
      {"QLinearMatMul", product_work},
      {"RNN", recurrent_work}};
  if (!node.domain.empty()) return work_of_other_domain;
  const auto found = kRules.find(node.op_type);
  return found != kRules.end() ? found->second : nullptr;
}

/// Each call has shapes of its own.
void inline_calls(Model& model) {
  std::vector<Node*> pending;
  for_each_graph(*model.graph, [&](const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    pending.insert(pending.end(), nodes.begin(), nodes.end());
  });
  while (!pending.empty()) {
    Node& call = *pending.back();
    pending.pop_back();
    const Function* function = model.function_called_by(call);
    if (function == nullptr || call.inputs().size() > function->body->inputs().size() ||
        call.outputs().size() > function->body->outputs().size()) {
      continue;
    }
    Values arguments = call.inputs();
    arguments.resize(function->body->inputs().size());
    const InlinedBody body =
        inline_body(*function->body, call.graph(), arguments, attributes_of_call(call, *function));
    for (Value* result : call.outputs()) {
      if (result == nullptr || body.outputs[result->index()] == nullptr) continue;
      Graph::replace_uses(*result, *body.outputs[result->index()]);
    }
    if (std::ranges::none_of(call.outputs(), passes::is_read)) Graph::erase(call);
    pending.insert(pending.end(), body.nodes.begin(), body.nodes.end());
  }
}

report::MultiplyAccumulates count_work(const Model& model) {
  report::MultiplyAccumulates macs;
  std::vector<Dim> terms;
  for_each_graph(*model.graph, [&](const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      const auto rule = work_rule_for(*node);
      if (rule == nullptr) continue;
      try {
        const Dim work = rule(*node);
        if (graph.owner() != nullptr || !depends_only_on_inputs(work)) throw UnknownWork();
        terms.push_back(work);
      } catch (const std::exception&) {
        // Also if the node is invalid, or its sizes are too complex.
        ++macs.uncounted_nodes;
      }
    }
  });
  try {
    Dim total;
    for (const Dim& term : terms) total = total + term;
    macs.count = total.constant();
    macs.expression = describe(total);
  } catch (const TooComplex&) {
    macs.expression.clear();
  }
  return macs;
}

PortSummary summary_of(const std::string& name, const Type& declared, const Fact& fact) {
  PortSummary port = {name, describe(declared), describe(declared)};
  if (declared.kind != TypeKind::Tensor && fact.kind != TypeKind::Tensor) return port;
  port.type = name_of(fact.type != DataType::Undefined ? fact.type : declared.element);
  if (!fact.has_rank() && !declared.shape) return port;
  const size_t rank = fact.has_rank() ? fact.dims->size() : declared.shape->size();
  auto& shape = port.shape.emplace(rank);
  for (size_t at = 0; at < rank; ++at) {
    if (fact.has_rank()) {
      const Dim& dim = (*fact.dims)[at];
      if (dim.is_constant()) shape[at] = dim.offset();
      const auto is_nameless = [](const Atom& atom) { return atom.name.empty(); };
      if (!dim.is_constant() && !mentions(dim, is_nameless)) shape[at] = describe(dim);
    } else if (const Axis& axis = (*declared.shape)[at]; axis.is_static()) {
      shape[at] = *axis.size;
    } else if (axis.has_meaningful_name()) {
      shape[at] = axis.name;
    }
  }
  return port;
}

void add_ports(const Graph& graph, Inspection& inspection) {
  for (const Value* input : graph.inputs()) {
    // An input is what it is declared to be.
    inspection.inputs.push_back(summary_of(input->name, input->declared, fact_of(nullptr)));
    inspection.inputs.back().has_default = input->data.has_value();
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Port& port = graph.ports()[index];
    inspection.outputs.push_back(summary_of(port.name, port.type, fact_of(graph.outputs()[index])));
  }
}

void add_tensors(const Model& model, Inspection& inspection) {
  auto& tensors = inspection.largest_tensors;
  const auto add = [&](const Value* value) {
    std::optional<Tensor> data = value->data;
    if (value->kind() == Value::Kind::Opaque) {
      if (const auto sparse = io::sparse_tensor_in(*value)) data = sparse->values;
    }
    if (!data) return;
    uint64_t bytes = data->byte_size();
    if (data->type() == DataType::String) {
      for (const std::string& text : data->strings()) bytes += text.size();
    }
    const std::string type(name_of(data->type()));
    tensors.push_back({value->name, type, data->sizes(), bytes});
    for (auto* totals : {&inspection.parameters, &inspection.parameters_by_type[type]}) {
      ++totals->tensors;
      totals->elements += data->count();
      totals->bytes += bytes;
    }
  };
  for (Graph* root : model.roots()) {
    for_each_graph(*root, [&](const Graph& graph) {
      std::ranges::for_each(graph.inputs(), add);
      std::ranges::for_each(graph.constants(), add);
    });
  }
  std::ranges::stable_sort(tensors, std::greater(), &report::TensorSummary::bytes);
  tensors.resize(std::min(tensors.size(), kLargestTensors));
}

}  // namespace

Inspection inspect_file(const io::Source& source, const InspectOptions& options) {
  io::LoadedModel loaded = io::load_model(source);
  Model& model = loaded.model;
  declare_input_shapes(model, {.input_shapes = options.input_shapes, .dims = options.dims});
  Inspection inspection = {.figures = figures_of(model, source.path),
                           .ir_version = model.ir_version,
                           .producer_name = model.producer_name,
                           .producer_version = model.producer_version,
                           .fields = io::model_notes(model),
                           .metadata = {model.metadata.begin(), model.metadata.end()}};
  inspection.figures.bytes = loaded.file_bytes;
  for (const auto& [domain, version] : model.graph->opsets()) {
    inspection.opsets[domain.empty() ? "ai.onnx" : domain] = version;
  }
  for (const Function& function : model.functions) {
    inspection.functions.push_back(function.domain + "." + function.name);
  }
  add_tensors(model, inspection);

  shape::infer(model);
  if (options.graph) inspection.graph = report::list_graphs(model);
  if (!model.functions.empty()) {
    inline_calls(model);
    shape::infer(model);
  }
  add_ports(*model.graph, inspection);
  inspection.multiply_accumulates = count_work(model);
  return inspection;
}

}  // namespace onnx_rewrite
