// ONNX's checker and inference, run on a file's messages. libonnx's own entry point would build all
// of its schemas, want every weight, print to standard output and crash on some invalid nodes.

#include "schema/validity.h"

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <set>

#include "io/proto.h"
#include "ir/error.h"
#include "schema/guarded_schemas.h"
#include "schema/libonnx_schema.h"
#include "schema/schema.h"

namespace onnx_rewrite::schema {
namespace {

using onnx::GraphProto;
using onnx::NodeProto;
using onnx::TensorProto;
using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;
using Imports = std::unordered_map<std::string, int>;

/// libonnx copies the types of all outer values for each subgraph. This many take about a second.
constexpr double kMaxCopiedTypes = 2e7;
constexpr const char* kExperimentalDomain = "onnx_rewrite.experimental";

template <typename Visit>
void for_each_subgraph(NodeProto& node, const Visit& visit) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) visit(*attribute.mutable_g());
    for (GraphProto& graph : *attribute.mutable_graphs()) visit(graph);
  }
}

void for_each_node(Nodes& nodes, const std::function<void(NodeProto&)>& visit) {
  for (NodeProto& node : nodes) {
    visit(node);
    for_each_subgraph(node,
                      [&](GraphProto& graph) { for_each_node(*graph.mutable_node(), visit); });
  }
}

/// Includes the nodes of subgraphs and functions too, each with the imports that hold for it.
void for_each_node(onnx::ModelProto& model,
                   const std::function<void(NodeProto&, io::OpsetImports&)>& visit) {
  for_each_node(*model.mutable_graph()->mutable_node(),
                [&](NodeProto& node) { visit(node, *model.mutable_opset_import()); });
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    for_each_node(*function.mutable_node(),
                  [&](NodeProto& node) { visit(node, *function.mutable_opset_import()); });
  }
}

/// The checker looks for no file whose name begins with '#'.
void leave_out_elements(TensorProto& tensor, io::TensorStore& store) {
  if (const auto skipped = store.skipped.find(&tensor); skipped != store.skipped.end()) {
    const auto type = static_cast<DataType>(tensor.data_type());
    if (io::may_hold_sizes(type, tensor.dims_size(), skipped->second.slice.size)) {
      io::embed(tensor, store);
      return;
    }
  } else if (tensor.data_location() != TensorProto::EXTERNAL) {
    return;
  }
  tensor.set_data_location(TensorProto::EXTERNAL);
  tensor.clear_external_data();
  onnx::StringStringEntryProto& entry = *tensor.add_external_data();
  entry.set_key("location");
  entry.set_value("#");
}

void prepare(onnx::ModelProto& model, io::TensorStore& store) {
  const auto prepare_graph = [&](GraphProto& graph) {
    for (TensorProto& tensor : *graph.mutable_initializer()) leave_out_elements(tensor, store);
  };
  prepare_graph(*model.mutable_graph());
  for_each_node(model, [&](NodeProto& node, io::OpsetImports& imports) {
    // So that libonnx's messages say which node they mean.
    if (node.name().empty() && node.output_size() > 0) node.set_name(node.output(0));
    for_each_subgraph(node, prepare_graph);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) leave_out_elements(*attribute.mutable_t(), store);
      for (TensorProto& tensor : *attribute.mutable_tensors()) leave_out_elements(tensor, store);
    }
    // The checker passes these like custom operators, but prints a warning.
    if (!onnx::checker::check_is_experimental_op(node)) return;
    node.set_domain(kExperimentalDomain);
    if (imports.empty() || imports.rbegin()->domain() != kExperimentalDomain) {
      imports.Add()->set_domain(kExperimentalDomain);
    }
  });
}

Imports imports_of(const io::OpsetImports& entries) {
  Imports imports;
  for (const auto& entry : entries) imports[entry.domain()] = static_cast<int>(entry.version());
  return imports;
}

/// libonnx's message without its labels and line breaks, and without any further errors.
std::string tidy(std::string text) {
  if (text.find(kErrorList) != std::string::npos) text = text.substr(0, text.find('\n'));
  for (const std::string_view noise :
       {kErrorList, {"[ShapeInferenceError] "}, {"[TypeInferenceError] "}, {"\n"}}) {
    for (size_t at = 0; (at = text.find(noise, at)) != std::string::npos;) {
      text.replace(at, noise.size(), noise == "\n" ? " " : "");
    }
  }
  return text;
}

class Checks {
 public:
  explicit Checks(onnx::ModelProto& model) : model_(model) {}

  Validity run() {
    attempt(Check::Checker, [&] { run_checker(); });
    // Inference counts on each node to have the inputs and attributes that its schema demands.
    if (fails(Check::Checker)) attempt(Check::NodeInference, [&] { verify_nodes(); });
    if (fails(Check::NodeInference)) {
      validity_.failures[Check::StrictInference] = validity_.failures[Check::NodeInference];
    } else if (is_too_slow_to_infer()) {
      validity_.is_complete = false;
    } else {
      run_inference();
    }
    return std::move(validity_);
  }

 private:
  bool fails(Check check) const { return validity_.failures.contains(check); }

  void attempt(Check check, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      validity_.failures.emplace(check, tidy(error.what()));
    }
  }

  /// Gives a shape to each input and output that lacks one, and returns their types.
  std::vector<onnx::TypeProto::Tensor*> lend_shapes() {
    std::vector<onnx::TypeProto::Tensor*> types;
    GraphProto& graph = *model_.mutable_graph();
    for (auto* values : {graph.mutable_input(), graph.mutable_output()}) {
      for (onnx::ValueInfoProto& value : *values) {
        if (!value.type().has_tensor_type() || value.type().tensor_type().has_shape()) continue;
        validity_.failures.emplace(Check::Ranks,
                                   fmt::format("the rank of \"{}\" is unknown", value.name()));
        types.emplace_back(value.mutable_type()->mutable_tensor_type())->mutable_shape();
      }
    }
    return types;
  }

  void run_checker() {
    std::set<std::string_view> keys;
    for (const auto& entry : model_.metadata_props()) {
      if (!keys.insert(entry.key()).second) fail("metadata \"{}\" is given twice", entry.key());
    }
    onnx::checker::CheckerContext context;
    context.set_ir_version(static_cast<int>(model_.ir_version()));
    context.set_opset_imports(imports_of(model_.opset_import()));
    context.set_schema_registry(schemas_.get());
    const onnx::checker::LexicalScopeContext scope;
    const auto lent = lend_shapes();
    attempt(Check::Checker, [&] { onnx::checker::check_graph(model_.graph(), context, scope); });
    for (onnx::TypeProto::Tensor* type : lent) type->clear_shape();
    // Functions came with IR 8.
    if (model_.ir_version() >= 8) {
      onnx::checker::check_model_local_functions(model_, context, scope);
    }
  }

  void verify_nodes() {
    for_each_node(model_, [](NodeProto& node, const io::OpsetImports& imports) {
      for (const auto& entry : imports) {
        if (io::canonical_domain(entry.domain()) != node.domain()) continue;
        const int opset = static_cast<int>(entry.version());
        const onnx::OpSchema* schema = libonnx_schema(node.op_type(), opset, node.domain());
        if (schema != nullptr) schema->Verify(node);
      }
    });
  }

  bool is_too_slow_to_infer() {
    double values = model_.graph().initializer_size();
    double subgraphs = 0;
    for_each_node(model_, [&](NodeProto& node, const io::OpsetImports& /*imports*/) {
      values += node.output_size();
      for_each_subgraph(node, [&](const GraphProto& /*graph*/) { ++subgraphs; });
    });
    return values * subgraphs > kMaxCopiedTypes;
  }

  using Constants = std::unordered_map<std::string_view, const TensorProto*>;

  /// ONNX Runtime's inference sees the constants of outer graphs, where libonnx's sees only their
  /// types. So each subgraph gets copies of the small ones that it reads.
  static void pass_constants_down(GraphProto& graph, std::vector<const Constants*> outer) {
    Constants own;
    for (const TensorProto& tensor : graph.initializer()) own[tensor.name()] = &tensor;
    for (const auto& input : graph.input()) own[input.name()] = nullptr;
    outer.insert(outer.begin(), &own);
    for (NodeProto& node : *graph.mutable_node()) {
      for (const std::string& name : node.input()) {
        const auto home = std::ranges::find_if(
            outer, [&](const Constants* constants) { return constants->contains(name); });
        if (home == outer.begin() || home == outer.end()) continue;
        const TensorProto* tensor = own[name] = (*home)->at(name);
        if (tensor == nullptr || tensor->dims_size() > 1) continue;
        if (tensor->dims_size() == 1 && tensor->dims(0) > kMaxPassedElements) continue;
        (*graph.add_initializer() = *tensor).set_name(name);
      }
      for_each_subgraph(node, [&](GraphProto& inner) { pass_constants_down(inner, outer); });
      const bool is_constant = node.op_type() == "Constant" && node.domain().empty() &&
                               node.attribute_size() == 1 && node.attribute(0).has_t();
      for (const std::string& name : node.output()) {
        own[name] = is_constant ? &node.attribute(0).t() : nullptr;
      }
    }
  }

  bool has_subgraphs() {
    bool found = false;
    for (NodeProto& node : *model_.mutable_graph()->mutable_node()) {
      for_each_subgraph(node, [&](const GraphProto& /*graph*/) { found = true; });
    }
    return found;
  }

  void run_inference() {
    // Before IR 4, a subgraph's initializer would have to be its input too.
    if (model_.ir_version() >= 4 && has_subgraphs()) {
      pass_constants_down(*model_.mutable_graph(), {});
    }
    attempt(Check::StrictInference, [&] {
      try {
        onnx::shape_inference::InferShapes(model_, schemas_.get(),
                                           onnx::ShapeInferenceOptions(true, 1));
      } catch (const std::exception& error) {
        // Runtimes put up with stale shapes, but not with wrong types. libonnx stops at once,
        // without a list, where a node's types are not allowed.
        const std::string_view text = error.what();
        if (text.find(kErrorList) == std::string_view::npos ||
            text.find("Inferred elem type differs") != std::string_view::npos) {
          validity_.failures[Check::NodeInference] = tidy(error.what());
        }
        throw;
      }
    });
    if (!node_error_.empty()) validity_.failures[Check::NodeInference] = tidy(node_error_);
  }

  /// Enough for any list of axes, sizes or pads.
  static constexpr int64_t kMaxPassedElements = 64;

  onnx::ModelProto& model_;
  std::string node_error_;
  std::shared_ptr<const onnx::ISchemaRegistry> schemas_ = guarded_schemas(node_error_);
  Validity validity_;
};

bool is_too_new(const onnx::ModelProto& model) {
  const auto has_newer_opset = [](const auto& holder) {
    return std::ranges::any_of(holder.opset_import(), [](const auto& entry) {
      return io::canonical_domain(entry.domain()).empty() && entry.version() > newest_opset();
    });
  };
  return has_newer_opset(model) || std::ranges::any_of(model.functions(), has_newer_opset);
}

}  // namespace

Validity check_validity(const io::Source& source) {
  google::protobuf::Arena arena;
  auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  io::TensorStore store;
  io::parse_file(io::MappedFile(source), model, store);
  if (is_too_new(model)) return {.is_complete = false};
  // Before IR 3 there are no imports, and opset 1 is implied.
  if (model.opset_import().empty()) model.add_opset_import()->set_version(1);
  prepare(model, store);
  return Checks(model).run();
}

}  // namespace onnx_rewrite::schema
