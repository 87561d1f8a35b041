#include <algorithm>

#include "io/model_file.h"
#include "io/model_notes.h"
#include "io/sparse_tensor.h"
#include "ir/clone.h"
#include "ir/fact.h"
#include "passes/common/unused.h"
#include "passes/interface/input_shapes.h"
#include "pipeline/commands.h"
#include "shape/infer.h"
#include "shape/work.h"

namespace onnx_rewrite {
namespace {

using report::Inspection;
using report::PortSummary;

constexpr size_t kLargestTensors = 10;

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
    const Function* function = model.functions.called_by(call);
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

Inspection inspect_file(const io::Source& source, const Options& options) {
  io::LoadedModel loaded = io::load_model(source);
  Model& model = loaded.model;
  passes::declare_input_shapes(model, options);
  Inspection inspection = {.figures = report::figures_of(model, source.path),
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
  inspection.multiply_accumulates = shape::count_work(model);
  return inspection;
}

}  // namespace onnx_rewrite
