#include "schema/schema.h"

#include <doctest/doctest.h>

#include "io/model_file.h"
#include "ir/error.h"

namespace onnx_rewrite::schema {
namespace {

/// A model whose only node reads its inputs, which declare their types.
struct OneNode {
  explicit OneNode(const std::string& text, int opset = 18)
      : model(io::parse_model_text(
            fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> g {})", opset, text))),
        node(*model.graph->nodes().front()) {
    for (const Value* input : node.inputs()) {
      types.push_back(input->data ? Type{TypeKind::Tensor, input->data->type()} : input->declared);
    }
  }

  std::string violation() const {
    std::vector<DataType> elements;
    elements.reserve(types.size());
    for (const Type& type : types) elements.push_back(type.element);
    return find_violation(node, elements).value_or("");
  }
  std::string inferred() const { return describe(infer_types(node, types).at(0)); }

  Model model;
  const Node& node;
  std::vector<Type> types;
};

TEST_CASE("an operator is found at the version that is in force") {
  CHECK(find_operator("Softmax", 12)->since == 11);
  CHECK(find_operator("Softmax", 13)->since == 13);
  CHECK(find_operator("Softmax", 13) == find_operator("Softmax", 13));
  CHECK(find_operator("Gelu", 19) == nullptr);
  CHECK(find_operator("Upsample", 9) != nullptr);
  CHECK(find_operator("Upsample", 10) == nullptr);
  CHECK(find_operator("Scaler", 1) == nullptr);
  CHECK(find_operator("Scaler", 1, "ai.onnx.ml") != nullptr);
  CHECK(find_operator("Adam", 1, "ai.onnx.preview.training") != nullptr);
  CHECK(find_operator("Relu", newest_opset()) != nullptr);
}

TEST_CASE("an operator tells its attributes, inputs and optional outputs") {
  const Operator& softmax = *find_operator("Softmax", 13);
  CHECK(softmax.attribute_names == Strings{"axis"});
  CHECK(identical(softmax.attribute_defaults, {{"axis", int64_t{-1}}}));
  CHECK(find_operator("Conv", 18)->input_names == Strings{"X", "W", "B"});
  CHECK(find_operator("Dropout", 18)->first_optional_output == 1);
  CHECK(find_operator("LSTM", 18)->first_optional_output == 0);
  CHECK(find_operator("Split", 18)->first_optional_output > 1000);
}

TEST_CASE("violations of arity, attributes and types are found") {
  CHECK(OneNode("(float a) => (y) { y = Add(a, a) }").violation().empty());
  CHECK(OneNode("(float a) => (y) { y = Max(a, a, a) }").violation().empty());
  CHECK(!OneNode("(float a) => (y) { y = Add(a) }").violation().empty());
  CHECK(!OneNode("(float a) => (y) { y = Relu<alpha = 1.0>(a) }").violation().empty());
  CHECK(!OneNode("(float a) => (y) { y = Cast(a) }").violation().empty());
  CHECK(OneNode("(int32 a) => (y) { y = Exp(a) }").violation() == "input input may not be int32");
  CHECK(OneNode("(float a, double b) => (y) { y = Add(a, b) }").violation() ==
        "input B is double, but must be float like an earlier one");
  CHECK(OneNode("(float a) => (y) { y = Gelu(a) }").violation() == "opset 18 has no Gelu");
}

TEST_CASE("inference sees types and small constants") {
  CHECK(OneNode("(float[N,3] a, float[3,4] b) => (y) { y = MatMul(a, b) }").inferred() ==
        "float[N,4]");
  CHECK(OneNode("(float[6] a) => (y) <int64[2] s = {2, -1}> { y = Reshape(a, s) }").inferred() ==
        "float[2,3]");
  CHECK(OneNode("(float[2,3] a) => (y) { y = MatMul(a, a) }").inferred() == "?");
  CHECK(OneNode("(a) => (y) { y = Relu(a) }").inferred() == "?");
  CHECK(OneNode("(float a) => (y) { y = Mystery(a) }").inferred() == "?");
}

TEST_CASE("nodes that would crash libonnx's inference are invalid") {
  const OneNode gather(
      "(float[2,2] a, int64[2,1] i) => (y) { y = GatherND<batch_dims = -9>(a, i) }");
  CHECK(gather.inferred() == "?");
  const OneNode attention(
      "(float[1,2,4] a) => (y) { y = Attention<q_num_heads = 1, kv_num_heads = 0>(a, a, a) }", 23);
  CHECK(attention.inferred() == "?");
  CHECK(attention.violation() == R"(attribute "kv_num_heads" may not be 0)");
  CHECK(!function_body(attention.node, attention.types));

  const auto check = [](std::string_view text, std::string_view bad, std::string_view good) {
    CAPTURE(text);
    const OneNode invalid(fmt::format(fmt::runtime(text), bad));
    CHECK(invalid.inferred() == "?");
    CHECK(invalid.violation().find("may not be") != std::string::npos);
    CHECK(OneNode(fmt::format(fmt::runtime(text), good)).violation().empty());
  };
  check("(float[1,8,2,2] a) => (y) {{ y = DepthToSpace<blocksize = {}>(a) }}", "4294967296", "2");
  check("(float[2] a) => (y) {{ y, mean = LayerNormalization<axis = {}>(a, a) }}",
        "9223372036854775807", "-1");
  check("(float[2] a) => (y) {{ y, z = Split<num_outputs = {}>(a) }}", "4294967296", "2");
  check("(float[1,1,2] a) => (y) {{ y = Conv<strides = [{}]>(a, a) }}", "4294967296", "2");
  check("(float[2] a) => (y) <int64 n = {{{}}}> {{ y = SplitToSequence(a, n) }}", "0", "256");
  check("(int64[2] a) => (y) <{}> {{ y = OneHot(a, depth, a) }}", "int64[0] depth = {}",
        "int64 depth = {3}");
}

TEST_CASE("the standard's function bodies come as functions") {
  const OneNode fixed("(float[2] a) => (y) { y = LeakyRelu(a) }");
  const std::optional<Function> leaky = function_body(fixed.node, fixed.types);
  REQUIRE(leaky);
  CHECK(identical(leaky->attribute_defaults, {{"alpha", 0.01F}}));
  CHECK(leaky->body->outputs()[0]->producer()->is("Where"));

  const OneNode built(R"((float[2] a) => (y) { y = Gelu<approximate = "tanh">(a) })", 20);
  const std::optional<Function> gelu = function_body(built.node, built.types);
  REQUIRE(gelu);
  CHECK(
      std::ranges::any_of(gelu->body->nodes(), [](const Node* node) { return node->is("Tanh"); }));

  const OneNode primitive("(float a) => (y) { y = Exp(a) }");
  CHECK(!function_body(primitive.node, primitive.types));
}

}  // namespace
}  // namespace onnx_rewrite::schema
