#include "schema/guarded_schemas.h"

#include <onnx/defs/schema.h>
#include <onnx/defs/tensor_proto_util.h>

#include <map>

#include "io/proto.h"
#include "ir/error.h"
#include "schema/libonnx_guards.h"
#include "schema/libonnx_schema.h"

namespace onnx_rewrite::schema {
namespace {

using onnx::InferenceContext;
using onnx::OpSchema;

/// Some of libonnx's rules read an input's type without checking that there is one.
bool has_input_types(const OpSchema& schema, const InferenceContext& context) {
  for (size_t index = 0; index < context.getNumInputs(); ++index) {
    const onnx::TypeProto* type = context.getInputType(index);
    if (type != nullptr && type->value_case() != onnx::TypeProto::VALUE_NOT_SET) continue;
    // Loop's first two inputs are optional, and its last is variadic.
    const auto& formal = schema.inputs().at(std::min(index, schema.inputs().size() - 1));
    if (type != nullptr || formal.GetOption() != OpSchema::Optional) return false;
  }
  return true;
}

/// In a function, attributes and constants are known only now that the call is bound.
void refuse_unsafe_nodes(const OpSchema& schema, const InferenceContext& context) {
  for (const auto& [name, formal] : schema.attributes()) {
    const onnx::AttributeProto* given = context.getAttribute(name);
    if (given == nullptr && formal.required) fail("attribute \"{}\" is missing", name);
    if (given == nullptr || !schema.domain().empty()) continue;
    Ints values(given->ints().begin(), given->ints().end());
    if (given->has_i()) values.push_back(given->i());
    if (const auto danger = find_unsafe_attribute(name, values, context.getNumOutputs())) {
      throw Error(*danger);
    }
  }
  if (!may_have_unsafe_operand(schema.Name()) || context.getNumInputs() < 2) return;
  const onnx::TensorProto* second = context.getInputData(1);
  if (second == nullptr || second->data_location() == onnx::TensorProto::EXTERNAL) return;
  onnx::TensorProto copy = *second;
  io::TensorStore store;
  if (const auto danger = find_unsafe_operand(schema.Name(), io::take_tensor(copy, store))) {
    throw Error(*danger);
  }
}

template <typename T>
bool has_element(const onnx::TensorProto* tensor, bool (*test)(int64_t)) {
  if (tensor == nullptr || tensor->data_type() != static_cast<int>(data_type_of<T>()) ||
      tensor->data_location() == onnx::TensorProto::EXTERNAL) {
    return false;
  }
  return std::ranges::any_of(onnx::ParseData<T>(tensor), test);
}

/// What libonnx lets pass and ONNX Runtime does not load, even in a branch that is never taken.
std::string_view find_runtime_refusal(const OpSchema& schema, const InferenceContext& context) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  const auto is_zero = [](int64_t value) { return value == 0; };
  if (schema.Name() == "ConstantOfShape" &&
      has_element<int64_t>(context.getInputData(0), is_negative)) {
    return "a size is negative";
  }
  if (schema.Name() == "Div" && (has_element<int64_t>(context.getInputData(1), is_zero) ||
                                 has_element<int32_t>(context.getInputData(1), is_zero))) {
    return "it divides integers by zero";
  }
  return {};
}

class GuardedSchemas final : public onnx::ISchemaRegistry {
 public:
  explicit GuardedSchemas(std::string& first_error) : first_error_(first_error) {}

  const OpSchema* GetSchema(const std::string& op_type, const int opset,
                            const std::string& domain) const override {
    const OpSchema* plain = libonnx_schema(op_type, opset, domain);
    if (plain == nullptr || !plain->has_type_and_shape_inference_function()) return plain;
    const auto [entry, is_new] = guarded_.try_emplace(plain, *plain);
    if (is_new) {
      entry->second.TypeAndShapeInferenceFunction(
          [this, plain](InferenceContext& context) { infer(*plain, context); });
    }
    return &entry->second;
  }

 private:
  void infer(const OpSchema& schema, InferenceContext& context) const {
    if (!has_input_types(schema, context)) return;
    try {
      refuse_unsafe_nodes(schema, context);
      schema.GetTypeAndShapeInferenceFunction()(context);
      note(context, find_runtime_refusal(schema, context));
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      // A subgraph's list holds what was noted here before, or else only stale shapes.
      const std::string_view cause = error.what();
      if (cause.find(kErrorList) == std::string_view::npos) note(context, cause);
      throw onnx::InferenceError(error.what());
    }
  }

  void note(const InferenceContext& context, std::string_view cause) const {
    if (cause.empty() || !first_error_.empty()) return;
    first_error_ = fmt::format("{}: {}", context.getDisplayName(), cause);
  }

  std::string& first_error_;
  mutable std::map<const OpSchema*, OpSchema> guarded_;
};

}  // namespace

std::shared_ptr<const onnx::ISchemaRegistry> guarded_schemas(std::string& first_error) {
  return std::make_shared<GuardedSchemas>(first_error);
}

}  // namespace onnx_rewrite::schema
