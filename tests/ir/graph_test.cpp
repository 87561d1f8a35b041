#include "ir/graph.h"

#include <doctest/doctest.h>

#include "ir/clone.h"
#include "ir/error.h"
#include "ir/order.h"

namespace onnx_rewrite {
namespace {

Value& apply(Graph& graph, const std::string& op, const Values& inputs) {
  return graph.add_result(graph.add_node(op, inputs), op);
}

TEST_CASE("use lists follow replacements and erasures") {
  const Model model({{"", 17}});
  Graph& graph = *model.graph;
  Value& x = graph.add_input("x", {});
  Value& relu = apply(graph, "Relu", {&x});
  Value& sum = apply(graph, "Add", {&relu, &relu});
  graph.add_output(sum, {"y"});

  Graph::replace_uses(relu, x);
  CHECK(x.uses().size() == 3);
  Graph::erase(*relu.producer());
  CHECK(x.uses().size() == 2);
  CHECK(graph.nodes().size() == 1);
  CHECK(sum.is_graph_output());
}

TEST_CASE("a node comes after what its subgraph captures") {
  const Model model({{"", 17}});
  Graph& graph = *model.graph;
  Value& x = graph.add_input("x", {});
  Node& branch = *apply(graph, "If", {&x}).producer();
  Value& late = apply(graph, "Relu", {&x});
  const auto body = std::make_shared<Graph>(branch);
  body->add_output(apply(*body, "Neg", {&late}), {"out"});
  branch.attributes.push_back({"then_branch", body});

  CHECK(topological_order(graph) == std::vector<Node*>{late.producer(), &branch});

  const Model copy = clone(model);
  const Node& copied = *topological_order(*copy.graph).back();
  CHECK(copied.id() == branch.id());
  REQUIRE(captured_values(copied).size() == 1);
  CHECK(captured_values(copied)[0]->id() == late.id());
  CHECK(captured_values(copied)[0] != &late);
}

TEST_CASE("a cycle is an error that names a node") {
  const Model model({{"", 17}});
  Value& first = apply(*model.graph, "Relu", {});
  first.producer()->set_input(0, &apply(*model.graph, "Neg", {&first}));
  CHECK_THROWS_WITH_AS(topological_order(*model.graph), doctest::Contains("(Relu)"), Error);
}

}  // namespace
}  // namespace onnx_rewrite
