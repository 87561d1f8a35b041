#include "runtime/versions.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/tensor_type.h"

namespace onnx_rewrite::runtime {
namespace {

// Every runtime takes these.
constexpr int kCommonOpset = 9;
constexpr int64_t kCommonIrVersion = 4;

bool runs_one_node(Runner& runner, const char* op_type, int opset, int64_t ir_version) {
  const Tensor data = Tensor::of<float>({1, 1, 2, 2}, {1, -2, 3, -4});
  const Type type = type_of_tensor(data.type(), data.sizes());
  Model model({{"", opset}});
  model.ir_version = ir_version;
  Graph& graph = *model.graph;
  graph.name = "probe";
  Node& node = graph.add_node(op_type, {&graph.add_input("x", type)});
  graph.add_output(graph.add_result(node, "y"), {"y", type});
  const Sample sample = {{data}, {std::get<Tensor>(evaluate(model, {data}).front())}};
  return runner.run(model, {}, sample, fmt::format("running one {} at opset {}", op_type, opset))
      .ran();
}

/// The highest number up to `high` that is accepted, given that `low` is.
template <typename Number, typename Test>
Number highest_accepted(Number low, Number high, const Test& is_accepted) {
  if (high <= low || is_accepted(high)) return high;
  while (high - low > 1) {
    const Number middle = low + (high - low) / 2;
    (is_accepted(middle) ? low : high) = middle;
  }
  return low;
}

}  // namespace

std::string VersionLimits::describe() const {
  if (!opset && !ir_version) return "it does not even run a model of one Relu";
  Strings limits;
  if (opset) limits.push_back(fmt::format("opset after {}", *opset));
  if (ir_version) limits.push_back(fmt::format("IR version after {}", *ir_version));
  return fmt::format("it takes no {}", fmt::join(limits, " and no "));
}

std::optional<VersionLimits> find_version_limits(const Model& model, Runner& runner) {
  if (runner.has_run_anything()) return std::nullopt;
  const int opset = model.graph->opset() != 0 ? model.graph->opset() : kCommonOpset;
  // Two operators, since either may be the one at fault.
  if (runs_one_node(runner, "Relu", opset, model.ir_version) ||
      runs_one_node(runner, "Sigmoid", opset, model.ir_version)) {
    return std::nullopt;
  }
  if (!runs_one_node(runner, "Relu", kCommonOpset, kCommonIrVersion)) return VersionLimits();
  const int newest_opset = highest_accepted(kCommonOpset, opset, [&](int tried) {
    return runs_one_node(runner, "Relu", tried, kCommonIrVersion);
  });
  const int64_t newest_ir = highest_accepted(kCommonIrVersion, model.ir_version, [&](auto tried) {
    return runs_one_node(runner, "Relu", newest_opset, tried);
  });
  VersionLimits limits;
  if (newest_opset < opset) limits.opset = newest_opset;
  if (newest_ir < model.ir_version) limits.ir_version = newest_ir;
  return limits.opset || limits.ir_version ? std::optional(limits) : std::nullopt;
}

}  // namespace onnx_rewrite::runtime
