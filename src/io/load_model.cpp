// Loads a model: maps the file, parses all but its large tensors, and builds the IR from the
// messages. Fields that the IR does not model stay serialized, to be written back as they were.

#include <climits>
#include <set>

#include "io/limits.h"
#include "io/model_file.h"
#include "io/model_notes.h"
#include "io/proto.h"
#include "io/read_back.h"
#include "io/structural_errors.h"
#include "io/text_formats.h"
#include "io/wrong_formats.h"
#include "support/error.h"

namespace onnx_rewrite::io {
namespace {

/// Adds the names that the graph reads and does not define.
void collect_free_names(const onnx::GraphProto& graph, std::set<std::string>& free) {
  std::set<std::string> read;
  for (const auto& output : graph.output()) read.insert(output.name());
  for (const auto& node : graph.node()) {
    read.insert(node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) collect_free_names(attribute.g(), read);
    }
  }
  for (const auto& input : graph.input()) read.erase(input.name());
  for (const auto& tensor : graph.initializer()) read.erase(tensor.name());
  for (const auto& node : graph.node()) {
    for (const std::string& name : node.output()) read.erase(name);
  }
  read.erase("");
  free.merge(read);
}

Model take_model(onnx::ModelProto& proto, TensorStore& store, Strings& dropped_inputs,
                 InitializerInputs initializer_inputs = InitializerInputs::Auto) {
  Opsets opsets = opsets_from_proto(proto.opset_import());
  // Opsets came with IR 3.
  if (opsets.empty() && proto.ir_version() < 3) opsets[""] = 1;
  Model model(std::move(opsets));
  take_main_graph(proto, store, *model.graph, initializer_inputs, dropped_inputs);
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    const auto where = [&] { return fmt::format("function \"{}\"", function.name()); };
    model.functions.add(
        with_context(where, [&] { return take_function(function, store, model.last_id); }));
  }
  check_expansion(model);
  for (auto& training : *proto.mutable_training_info()) {
    if (training.has_initialization()) embed(*training.mutable_initialization(), store);
    if (training.has_algorithm()) embed(*training.mutable_algorithm(), store);
  }

  model.ir_version = proto.ir_version();
  model.producer_name = proto.producer_name();
  model.producer_version = proto.producer_version();
  for (const auto& entry : proto.metadata_props()) {
    model.metadata.emplace_back(entry.key(), entry.value());
  }
  // The opset imports stay, for their order and their spelling.
  proto.clear_functions();
  proto.clear_ir_version();
  proto.clear_producer_name();
  proto.clear_producer_version();
  proto.clear_metadata_props();
  model.extras = proto.SerializeAsString();
  return model;
}

void parse_model(const MappedFile& file, onnx::ModelProto& proto, TensorStore& store) {
  try {
    parse_file(file, proto, store);
    if (!proto.has_graph()) fail("it is truncated or not an ONNX model: it has no graph");
    if (proto.ir_version() <= 0) fail("it is not an ONNX model: it has no IR version");
    if (proto.ir_version() >= 3 && proto.opset_import().empty()) {
      fail("it is truncated or invalid: it imports no opset");
    }
  } catch (const Error&) {
    refuse_known_format(file.contents());
    throw;
  }
}

/// A model file as messages, without its large tensors.
class ParsedFile {
 public:
  explicit ParsedFile(const Source& source)
      : source_(source), proto_(*google::protobuf::Arena::Create<onnx::ModelProto>(&arena_)) {
    const Source binary = as_binary(source);
    const MappedFile file(binary);
    file_ = binary.memory == source.memory ? file.file() : std::make_shared<InputFile>(source.path);
    parse_model(file, proto_, store_);
  }

  onnx::GraphProto& graph() { return *proto_.mutable_graph(); }

  LoadedModel take(InitializerInputs initializer_inputs) {
    if (!source_.memory) store_.external.emplace(source_.path);
    Strings dropped_inputs;
    Model model = take_model(proto_, store_, dropped_inputs, initializer_inputs);
    // Before IR 4, the constants would have to be written as inputs again.
    if (initializer_inputs == InitializerInputs::Constant && !dropped_inputs.empty()) {
      model.ir_version = std::max<int64_t>(model.ir_version, 4);
    }
    LoadedModel loaded = {std::move(model), file_->size(), false, std::move(dropped_inputs)};
    if (!store_.external || !store_.external->is_used()) return loaded;
    // A run that replaces both files begins with the model, so the data may be newer than it.
    if (!file_->is_at(source_.path)) fail("it was replaced while it was being read");
    loaded.file_bytes += store_.external->total_bytes();
    loaded.had_external_data = true;
    loaded.data_files = store_.external->paths();
    return loaded;
  }

  Model take_with(ExternalData data) {
    store_.external = std::move(data);
    Strings dropped_inputs;
    return take_model(proto_, store_, dropped_inputs);
  }

 private:
  const Source& source_;
  google::protobuf::Arena arena_;
  onnx::ModelProto& proto_;
  TensorStore store_;
  std::shared_ptr<const InputFile> file_;
};

}  // namespace

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Opsets opsets_from_proto(const OpsetImports& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    if (entry.version() < 0 || entry.version() > INT_MAX) {
      fail("opset {} of domain \"{}\" is out of range", entry.version(), entry.domain());
    }
    // Of several imports of one domain, the standard binds nodes to the highest.
    int& version = opsets[canonical_domain(entry.domain())];
    version = std::max(version, static_cast<int>(entry.version()));
  }
  return opsets;
}

Strings names_used_in_training(const onnx::ModelProto& proto) {
  std::set<std::string> names;
  for (const auto& training : proto.training_info()) {
    std::set<std::string> used;
    collect_free_names(training.algorithm(), used);
    for (const auto& binding : training.initialization_binding()) used.insert(binding.key());
    for (const auto& binding : training.update_binding()) used.insert(binding.key());
    for (const auto& tensor : training.algorithm().initializer()) used.erase(tensor.name());
    names.merge(used);
  }
  return {names.begin(), names.end()};
}

Function take_function(onnx::FunctionProto& proto, TensorStore& store,
                       std::shared_ptr<Id> last_id) {
  Function function;
  function.domain = canonical_domain(proto.domain());
  function.name = proto.name();
  function.overload = proto.overload();
  function.attribute_names.assign(proto.attribute().begin(), proto.attribute().end());
  for (auto& attribute : *proto.mutable_attribute_proto()) {
    function.attribute_defaults.push_back(take_attribute(attribute, store));
  }
  function.body =
      std::make_unique<Graph>(std::move(last_id), opsets_from_proto(proto.opset_import()));
  take_body(proto, store, *function.body);

  if (proto.domain() == function.domain) proto.clear_domain();
  proto.clear_name();
  proto.clear_overload();
  proto.clear_attribute();
  proto.clear_attribute_proto();
  function.extras = proto.SerializeAsString();
  return function;
}

LoadedModel load_model(const Source& source, InitializerInputs initializer_inputs) {
  return in_file(source.path, [&] { return ParsedFile(source).take(initializer_inputs); });
}

Model load_draft(const Draft& draft) {
  return ParsedFile(draft.model).take_with({draft.location, draft.data});
}

Survey survey_model(const Source& source) {
  return in_file(source.path, [&] {
    ParsedFile file(source);
    Survey survey = {.has_initializers = file.graph().initializer_size() > 0};
    for (const onnx::NodeProto& node : file.graph().node()) {
      survey.has_bare_constants |= node.op_type() == "Constant" && node.attribute_size() == 1 &&
                                   node.attribute(0).name().starts_with("value_");
    }
    patch_names(file.graph(), survey.errors);
    try {
      survey.loaded = file.take(InitializerInputs::Auto);
    } catch (const Error& error) {
      // The order is beyond mending if there is a cycle.
      for (Diagnostic& earlier : survey.errors) earlier.fix.reset();
      survey.errors.push_back({.message = error.message});
    }
    return survey;
  });
}

std::map<std::string, std::string> model_notes(const Model& model) {
  const auto proto = parse_extras<onnx::ModelProto>(model.extras);
  std::map<std::string, std::string> notes = {
      {"domain", proto.domain()},
      {"model_version", proto.model_version() != 0 ? std::to_string(proto.model_version()) : ""},
      {"doc_string", proto.doc_string()},
      {"graph_name", model.graph->name},
      {"graph_doc_string", parse_extras<onnx::GraphProto>(model.graph->extras).doc_string()}};
  std::erase_if(notes, [](const auto& note) { return note.second.empty(); });
  return notes;
}

Model parse_model_text(std::string_view text) {
  onnx::ModelProto proto;
  parse_onnx_text(std::string(text), proto);
  TensorStore store;
  Strings dropped_inputs;
  return take_model(proto, store, dropped_inputs);
}

}  // namespace onnx_rewrite::io
