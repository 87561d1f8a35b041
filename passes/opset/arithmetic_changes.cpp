// How elementwise operators, reductions and quantisation changed between opsets.

#include <algorithm>
#include <cmath>

#include "passes/opset/opset_changes.h"
#include "schema/traits.h"

namespace onnx_rewrite::passes {
namespace {

// These two only matter for the types that came with them.

void drop_saturate(NodeAdapter& adapter) {
  adapter.erase("saturate");
}

void drop_round_mode(NodeAdapter& adapter) {
  adapter.erase("round_mode");
}

/// Before opset 24, a saturating cast to the types without a negative zero makes NaN of infinities.
void saturate_infinities(NodeAdapter& adapter) {
  drop_round_mode(adapter);
  const DataType to = fact_of(adapter.node().output()).type;
  const DataType from = adapter.fact(0).type;
  const bool has_infinities = is_float(from) && (bits_of(from) > 8 || from == DataType::Float8E5M2);
  if ((to != DataType::Float8E4M3FNUZ && to != DataType::Float8E5M2FNUZ) || !has_infinities ||
      adapter.node().get<int64_t>("saturate", 1) == 0) {
    return;
  }
  const double largest = to == DataType::Float8E4M3FNUZ ? 240 : 57344;
  const DataType wide = from == DataType::Double ? from : DataType::Float;
  adapter.node().set_input(
      0, adapter.add("Clip", {adapter.cast(adapter.input(0), wide), adapter.scalar(-largest, wide),
                              adapter.scalar(largest, wide)}));
}

void bounds_to_inputs(NodeAdapter& adapter) {
  for (const auto& [name, index] : {std::pair("min", 1), std::pair("max", 2)}) {
    if (const auto* bound = adapter.node().find<float>(name)) {
      adapter.node().set_input(index, adapter.scalar(*bound, adapter.type()));
      adapter.erase(name);
    }
  }
}

void clip_by_extrema(NodeAdapter& adapter) {
  Value* result = adapter.input(0);
  if (adapter.input(1) != nullptr) result = adapter.add("Max", {result, adapter.input(1)});
  if (adapter.input(2) != nullptr) result = adapter.add("Min", {result, adapter.input(2)});
  adapter.replace({result});
}

void clip_integers(NodeAdapter& adapter) {
  if (is_integer(adapter.fact(0).type)) clip_by_extrema(adapter);
}

void bounds_to_attributes(NodeAdapter& adapter) {
  const auto is_known = [&](size_t index) {
    return adapter.input(index) == nullptr ||
           (adapter.fact(index).value && adapter.fact(index).value->count() == 1);
  };
  const auto are_crossed = [&] {
    return adapter.input(1) != nullptr && adapter.input(2) != nullptr &&
           adapter.constant_reals(1, "min").front() > adapter.constant_reals(2, "max").front();
  };
  // The attributes are float32.
  if (!is_known(1) || !is_known(2) || are_crossed() || adapter.fact(0).type == DataType::Double) {
    clip_by_extrema(adapter);
    return;
  }
  for (const auto& [name, index] : {std::pair("min", 1), std::pair("max", 2)}) {
    if (adapter.input(index) == nullptr) continue;
    adapter.set(name, static_cast<float>(adapter.constant_reals(index, name).front()));
  }
  adapter.keep_inputs(1);
}

void extremum_of_integers(NodeAdapter& adapter) {
  if (!is_integer(adapter.fact(0).type)) return;
  const char* wins = adapter.node().is("Max") ? "Greater" : "Less";
  Value* result = adapter.input(0);
  for (Value* other : Values(adapter.node().inputs().begin() + 1, adapter.node().inputs().end())) {
    result = adapter.add("Where", {adapter.add(wins, {other, result}), other, result});
  }
  adapter.replace({result});
}

void relu_of_integers(NodeAdapter& adapter) {
  if (!is_integer(adapter.fact(0).type)) return;
  adapter.replace({adapter.add("Max", {adapter.input(0), adapter.scalar(0, adapter.type())})});
}

void expect_equal_shapes(NodeAdapter& adapter) {
  for (size_t index = 1; index < adapter.node().inputs().size(); ++index) {
    if (!same_shape(adapter.fact(0), adapter.fact(index)))
      refuse("before opset 8 it does not broadcast");
  }
}

void sum_by_additions(NodeAdapter& adapter) {
  Value* result = adapter.input(0);
  for (size_t index = 1; index < adapter.node().inputs().size(); ++index) {
    result = adapter.add("Add", {result, adapter.input(index)});
  }
  adapter.replace({result});
}

void exponent_like_base(NodeAdapter& adapter) {
  const DataType base = adapter.fact(0).type;
  if (!is_float(base) || adapter.fact(1).type == DataType::Undefined) return;
  adapter.node().set_input(1, adapter.cast(adapter.input(1), base));
}

void reduced_axes_to_input(NodeAdapter& adapter) {
  if (adapter.node().get<Ints>("axes", {}).empty()) adapter.erase("axes");
  list_to_input(adapter, "axes", 1);
}

/// A reduction over no axis still does what it does to each element.
Value* reduce_over_nothing(NodeAdapter& adapter) {
  const Node& node = adapter.node();
  Value* data = adapter.input(0);
  if (node.is("ReduceL1") || node.is("ReduceL2")) return adapter.add("Abs", {data});
  if (node.is("ReduceSumSquare")) return adapter.add("Mul", {data, data});
  return node.is("ReduceLogSum") ? adapter.add("Log", {data}) : data;
}

void reduced_axes_to_attribute(NodeAdapter& adapter) {
  const Ints axes = adapter.input(1) != nullptr ? adapter.constant_ints(1, "axes") : Ints();
  if (axes.empty() && adapter.node().get<int64_t>("noop_with_empty_axes", 0) != 0) {
    adapter.replace({reduce_over_nothing(adapter)});
    return;
  }
  if (!axes.empty()) adapter.set("axes", axes);
  adapter.erase("noop_with_empty_axes");
  adapter.keep_inputs(1);
}

/// A comparison, unlike a Cast, also reads the infinity of an empty reduction rightly.
void reduce_booleans_as_floats(NodeAdapter& adapter) {
  if (adapter.fact(0).type != DataType::Bool) return;
  Values inputs = adapter.node().inputs();
  inputs[0] = adapter.cast(inputs[0], DataType::Float);
  Value* extreme = adapter.add_like(19, inputs, adapter.node().attributes).front();
  adapter.replace({adapter.add("Greater", {extreme, adapter.scalar(0, DataType::Float)})});
}

void k_to_input(NodeAdapter& adapter) {
  adapter.node().set_input(1, adapter.ints({adapter.node().get<int64_t>("k")}));
  adapter.erase("k");
}

void k_to_attribute(NodeAdapter& adapter) {
  const Ints k = adapter.constant_ints(1, "K");
  if (k.size() != 1) refuse("K is not one number");
  adapter.set("k", k.front());
  adapter.keep_inputs(1);
}

void largest_only(NodeAdapter& adapter) {
  // Sorted is one of the orders that unsorted allows.
  adapter.erase("sorted");
  if (adapter.node().get<int64_t>("largest", 1) != 0 || !is_float(adapter.fact(0).type)) return;
  adapter.erase("largest");
  Values results = adapter.add_like(10, {adapter.add("Neg", {adapter.input(0)}), adapter.input(1)},
                                    adapter.node().attributes);
  if (results.front() != nullptr) results.front() = adapter.add("Neg", {results.front()});
  adapter.replace(results);
}

void scale_per_tensor(NodeAdapter& adapter) {
  const auto sizes = adapter.fact(1).static_sizes();
  if (!sizes || element_count(*sizes) != 1) refuse("before opset 13 its scale is one number");
  adapter.erase("axis");
  for (size_t index = 1; index < adapter.node().inputs().size(); ++index) {
    if (adapter.input(index) == nullptr || adapter.rank(index) == 0) continue;
    adapter.node().set_input(index,
                             adapter.add("Reshape", {adapter.input(index), adapter.ints({})}));
  }
}

void type_by_zero_point(NodeAdapter& adapter) {
  const auto type = static_cast<DataType>(adapter.node().get<int64_t>("output_dtype", 0));
  const auto sizes = adapter.fact(1).static_sizes();
  if (type != DataType::Undefined && adapter.input(2) == nullptr) {
    if (!sizes) refuse("the shape of its scale is not static");
    adapter.node().set_input(2, adapter.constant(Tensor::zeros(type, *sizes)));
  }
  adapter.erase("output_dtype");
}

void drop_type_of_scale(NodeAdapter& adapter) {
  const char* name = adapter.node().is("QuantizeLinear") ? "precision" : "output_dtype";
  if (static_cast<DataType>(adapter.node().get<int64_t>(name, 0)) == adapter.fact(1).type) {
    adapter.erase(name);
  }
}

/// The standard's body is a Loop without types, which runtimes refuse.
void range_by_nonzero(NodeAdapter& adapter) {
  if (adapter.replace_by_constants()) return;
  const DataType type = adapter.type();
  const DataType real = is_float(type) ? type : DataType::Float;
  Value* span = adapter.cast(adapter.add("Sub", {adapter.input(1), adapter.input(0)}), real);
  Value* steps =
      adapter.add("Ceil", {adapter.add("Div", {span, adapter.cast(adapter.input(2), real)})});
  Value* count = adapter.cast(adapter.add("Relu", {steps}), DataType::Int64);
  Value* ones = adapter.add("ConstantOfShape", {adapter.add("Reshape", {count, adapter.ints({1})})},
                            {{"value", Tensor::list<float>({1})}});
  Value* positions = adapter.add("Squeeze", {adapter.add("NonZero", {ones}), adapter.ints({0})});
  Value* offsets = adapter.add("Mul", {adapter.cast(positions, type), adapter.input(2)});
  adapter.replace({adapter.add("Add", {offsets, adapter.input(0)})});
}

/// The standard's body gives 1 with the opposite probability.
void refuse_bernoulli(NodeAdapter& adapter) {
  refuse("opset {} has no Bernoulli", adapter.target());
}

void dft_axis_to_input(NodeAdapter& adapter) {
  adapter.node().set_input(
      2, adapter.constant(Tensor::scalar(adapter.node().get<int64_t>("axis", 1))));
  adapter.erase("axis");
}

void dft_axis_to_attribute(NodeAdapter& adapter) {
  const Ints axis = adapter.input(2) != nullptr ? adapter.constant_ints(2, "axis") : Ints{-2};
  if (axis.size() != 1) refuse("its axis is not one number");
  adapter.set("axis", adapter.from_front(axis.front()));
  adapter.keep_inputs(2);
}

}  // namespace

void add_arithmetic_changes(OpsetChanges& changes) {
  changes.insert(changes.end(), {
                                    {"ArgMax", 11, nullptr, count_axes_from_front},
                                    {"ArgMin", 11, nullptr, count_axes_from_front},
                                    {"Bernoulli", 15, nullptr, refuse_bernoulli},
                                    {"Cast", 19, nullptr, drop_saturate},
                                    {"Cast", 24, nullptr, saturate_infinities},
                                    {"CastLike", 19, nullptr, drop_saturate},
                                    {"CastLike", 24, nullptr, saturate_infinities},
                                    {"Clip", 11, bounds_to_inputs, bounds_to_attributes},
                                    {"Clip", 12, nullptr, clip_integers},
                                    {"DFT", 20, dft_axis_to_input, dft_axis_to_attribute},
                                    {"DequantizeLinear", 13, nullptr, scale_per_tensor},
                                    {"DequantizeLinear", 23, nullptr, drop_type_of_scale},
                                    {"Max", 8, nullptr, expect_equal_shapes},
                                    {"Max", 12, nullptr, extremum_of_integers},
                                    {"Mean", 8, nullptr, expect_equal_shapes},
                                    {"Min", 8, nullptr, expect_equal_shapes},
                                    {"Min", 12, nullptr, extremum_of_integers},
                                    {"Pow", 12, nullptr, exponent_like_base},
                                    {"QuantizeLinear", 13, nullptr, scale_per_tensor},
                                    {"QuantizeLinear", 19, nullptr, drop_saturate},
                                    {"QuantizeLinear", 21, nullptr, type_by_zero_point},
                                    {"QuantizeLinear", 23, nullptr, drop_type_of_scale},
                                    {"Range", 11, nullptr, range_by_nonzero},
                                    {"ReduceMax", 20, nullptr, reduce_booleans_as_floats},
                                    {"ReduceMin", 20, nullptr, reduce_booleans_as_floats},
                                    {"Relu", 14, nullptr, relu_of_integers},
                                    {"Sum", 8, nullptr, sum_by_additions},
                                    {"TopK", 10, k_to_input, k_to_attribute},
                                    {"TopK", 11, nullptr, largest_only},
                                });
  for (const std::string_view op : schema::operators_with(schema::kReduction)) {
    changes.push_back({op, 11, nullptr, count_axes_from_front});
    changes.push_back(
        {op, op == "ReduceSum" ? 13 : 18, reduced_axes_to_input, reduced_axes_to_attribute});
  }
}

}  // namespace onnx_rewrite::passes
