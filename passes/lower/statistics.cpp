// BatchNormalization in training mode, which normalises by the statistics of the batch at hand.

#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"

namespace onnx_rewrite::passes::lowering {
namespace {

bool normalizes_by_batch(const Node& node) {
  if (node.opset >= 14) return node.get<int64_t>("training_mode", 0) != 0;
  // Before the attribute, asking for statistics is what tells.
  return node.opset >= 7 && (node.output(1) != nullptr || node.output(2) != nullptr);
}

}  // namespace

Outcome batch_norm_by_statistics(Node& node, Rewriter& rewriter) {
  if (!normalizes_by_batch(node) || node.get<int64_t>("spatial", 1) == 0) return {};
  const Fact& data = fact_of(node.input(0));
  if (!data.has_rank() || data.rank() < 2) return declined("its rank is unknown");
  for (size_t index = 0; index < 5; ++index) {
    if (!is_float(fact_of(node.input(index)).type)) return declined("a type is unknown");
  }

  Builder build(rewriter, node);
  const DataType type = data.type == DataType::Double ? DataType::Double : DataType::Float;
  Ints column(data.dims->size(), 1);
  column[1] = -1;
  const auto parameter = [&](size_t index) {
    return build.add("Reshape", {build.cast(node.input(index), type), build.ints(column)});
  };
  // In two steps, since not every runtime reduces axes that lie apart.
  const auto mean_of = [&](Value* value) {
    if (data.rank() > 2) {
      value = build.add("ReduceMean", {value}, {{"axes", integers_between(2, data.rank())}});
    }
    return build.add("ReduceMean", {value}, {{"axes", Ints{0}}});
  };
  Value* x = build.cast(node.input(0), type);
  Value* mean = mean_of(x);
  Value* centred = build.add("Sub", {x, mean});
  Value* variance = mean_of(build.add("Mul", {centred, centred}));
  Value* spread = build.add("Sqrt", {build.affine(variance, 1, node.get<float>("epsilon", 1e-5F))});
  Value* scaled = build.add("Mul", {centred, build.add("Div", {parameter(1), spread})});

  const double momentum = node.get<float>("momentum", 0.9F);
  const auto running = [&](size_t index, Value* current) {
    Value* blend = build.add("Add", {build.affine(parameter(index), momentum, 0),
                                     build.affine(current, 1 - momentum, 0)});
    return build.cast(build.add("Reshape", {blend, build.ints({-1})}),
                      fact_of(node.input(index)).type);
  };
  // Runtimes disagree on the two further outputs of old opsets, so those get no replacement.
  return build.replace({build.cast(build.add("Add", {scaled, parameter(2)}), data.type),
                        running(3, mean), running(4, variance)});
}

}  // namespace onnx_rewrite::passes::lowering
