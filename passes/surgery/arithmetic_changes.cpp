// How elementwise operators, reductions and quantisation changed between opsets.

#include <algorithm>
#include <cmath>

#include "passes/surgery/opset_changes.h"

namespace onnx_rewrite::passes {
namespace {

// These two only matter for the types that came with them.

void drop_saturate(Site& site) {
  site.erase("saturate");
}

void drop_round_mode(Site& site) {
  site.erase("round_mode");
}

/// Before opset 24, a saturating cast to the types without a negative zero makes NaN of infinities.
void saturate_infinities(Site& site) {
  drop_round_mode(site);
  const DataType to = fact_of(site.node().output()).type;
  const DataType from = site.fact(0).type;
  const bool has_infinities = is_float(from) && (bits_of(from) > 8 || from == DataType::Float8E5M2);
  if ((to != DataType::Float8E4M3FNUZ && to != DataType::Float8E5M2FNUZ) || !has_infinities ||
      site.node().get<int64_t>("saturate", 1) == 0) {
    return;
  }
  const double largest = to == DataType::Float8E4M3FNUZ ? 240 : 57344;
  const DataType wide = from == DataType::Double ? from : DataType::Float;
  site.node().set_input(
      0, site.add("Clip", {site.cast(site.input(0), wide), site.scalar(-largest, wide),
                           site.scalar(largest, wide)}));
}

void bounds_to_inputs(Site& site) {
  for (const auto& [name, index] : {std::pair("min", 1), std::pair("max", 2)}) {
    if (const auto* bound = site.node().find<float>(name)) {
      site.node().set_input(index, site.scalar(*bound, site.type()));
      site.erase(name);
    }
  }
}

void clip_by_extrema(Site& site) {
  Value* result = site.input(0);
  if (site.input(1) != nullptr) result = site.add("Max", {result, site.input(1)});
  if (site.input(2) != nullptr) result = site.add("Min", {result, site.input(2)});
  site.replace({result});
}

void clip_integers(Site& site) {
  if (is_integer(site.fact(0).type)) clip_by_extrema(site);
}

void bounds_to_attributes(Site& site) {
  const auto is_known = [&](size_t index) {
    return site.input(index) == nullptr ||
           (site.fact(index).value && site.fact(index).value->count() == 1);
  };
  const auto are_crossed = [&] {
    return site.input(1) != nullptr && site.input(2) != nullptr &&
           site.constant_reals(1, "min").front() > site.constant_reals(2, "max").front();
  };
  // The attributes are float32.
  if (!is_known(1) || !is_known(2) || are_crossed() || site.fact(0).type == DataType::Double) {
    clip_by_extrema(site);
    return;
  }
  for (const auto& [name, index] : {std::pair("min", 1), std::pair("max", 2)}) {
    if (site.input(index) == nullptr) continue;
    site.set(name, static_cast<float>(site.constant_reals(index, name).front()));
  }
  site.keep_inputs(1);
}

void extremum_of_integers(Site& site) {
  if (!is_integer(site.fact(0).type)) return;
  const char* wins = site.node().is("Max") ? "Greater" : "Less";
  Value* result = site.input(0);
  for (Value* other : Values(site.node().inputs().begin() + 1, site.node().inputs().end())) {
    result = site.add("Where", {site.add(wins, {other, result}), other, result});
  }
  site.replace({result});
}

void relu_of_integers(Site& site) {
  if (!is_integer(site.fact(0).type)) return;
  site.replace({site.add("Max", {site.input(0), site.scalar(0, site.type())})});
}

void expect_equal_shapes(Site& site) {
  for (size_t index = 1; index < site.node().inputs().size(); ++index) {
    if (!same_shape(site.fact(0), site.fact(index))) refuse("before opset 8 it does not broadcast");
  }
}

void sum_by_additions(Site& site) {
  Value* result = site.input(0);
  for (size_t index = 1; index < site.node().inputs().size(); ++index) {
    result = site.add("Add", {result, site.input(index)});
  }
  site.replace({result});
}

void exponent_like_base(Site& site) {
  const DataType base = site.fact(0).type;
  if (!is_float(base) || site.fact(1).type == DataType::Undefined) return;
  site.node().set_input(1, site.cast(site.input(1), base));
}

void reduced_axes_to_input(Site& site) {
  if (site.node().get<Ints>("axes", {}).empty()) site.erase("axes");
  list_to_input(site, "axes", 1);
}

/// A reduction over no axis still does what it does to each element.
Value* reduce_over_nothing(Site& site) {
  const Node& node = site.node();
  Value* data = site.input(0);
  if (node.is("ReduceL1") || node.is("ReduceL2")) return site.add("Abs", {data});
  if (node.is("ReduceSumSquare")) return site.add("Mul", {data, data});
  return node.is("ReduceLogSum") ? site.add("Log", {data}) : data;
}

void reduced_axes_to_attribute(Site& site) {
  const Ints axes = site.input(1) != nullptr ? site.constant_ints(1, "axes") : Ints();
  if (axes.empty() && site.node().get<int64_t>("noop_with_empty_axes", 0) != 0) {
    site.replace({reduce_over_nothing(site)});
    return;
  }
  if (!axes.empty()) site.set("axes", axes);
  site.erase("noop_with_empty_axes");
  site.keep_inputs(1);
}

/// A comparison, unlike a Cast, also reads the infinity of an empty reduction rightly.
void reduce_booleans_as_floats(Site& site) {
  if (site.fact(0).type != DataType::Bool) return;
  Values inputs = site.node().inputs();
  inputs[0] = site.cast(inputs[0], DataType::Float);
  Value* extreme = site.add_like(19, inputs, site.node().attributes).front();
  site.replace({site.add("Greater", {extreme, site.scalar(0, DataType::Float)})});
}

void k_to_input(Site& site) {
  site.node().set_input(1, site.ints({site.node().get<int64_t>("k")}));
  site.erase("k");
}

void k_to_attribute(Site& site) {
  const Ints k = site.constant_ints(1, "K");
  if (k.size() != 1) refuse("K is not one number");
  site.set("k", k.front());
  site.keep_inputs(1);
}

void largest_only(Site& site) {
  // Sorted is one of the orders that unsorted allows.
  site.erase("sorted");
  if (site.node().get<int64_t>("largest", 1) != 0 || !is_float(site.fact(0).type)) return;
  site.erase("largest");
  Values results =
      site.add_like(10, {site.add("Neg", {site.input(0)}), site.input(1)}, site.node().attributes);
  if (results.front() != nullptr) results.front() = site.add("Neg", {results.front()});
  site.replace(results);
}

void scale_per_tensor(Site& site) {
  const auto sizes = site.fact(1).static_sizes();
  if (!sizes || element_count(*sizes) != 1) refuse("before opset 13 its scale is one number");
  site.erase("axis");
  for (size_t index = 1; index < site.node().inputs().size(); ++index) {
    if (site.input(index) == nullptr || site.rank(index) == 0) continue;
    site.node().set_input(index, site.add("Reshape", {site.input(index), site.ints({})}));
  }
}

void type_by_zero_point(Site& site) {
  const auto type = static_cast<DataType>(site.node().get<int64_t>("output_dtype", 0));
  const auto sizes = site.fact(1).static_sizes();
  if (type != DataType::Undefined && site.input(2) == nullptr) {
    if (!sizes) refuse("the shape of its scale is not static");
    site.node().set_input(2, site.constant(Tensor::zeros(type, *sizes)));
  }
  site.erase("output_dtype");
}

void drop_type_of_scale(Site& site) {
  const char* name = site.node().is("QuantizeLinear") ? "precision" : "output_dtype";
  if (static_cast<DataType>(site.node().get<int64_t>(name, 0)) == site.fact(1).type) {
    site.erase(name);
  }
}

/// The standard's body is a Loop without types, which runtimes refuse.
void range_by_nonzero(Site& site) {
  if (site.replace_by_constants()) return;
  const DataType type = site.type();
  const DataType real = is_float(type) ? type : DataType::Float;
  Value* span = site.cast(site.add("Sub", {site.input(1), site.input(0)}), real);
  Value* steps = site.add("Ceil", {site.add("Div", {span, site.cast(site.input(2), real)})});
  Value* count = site.cast(site.add("Relu", {steps}), DataType::Int64);
  Value* ones = site.add("ConstantOfShape", {site.add("Reshape", {count, site.ints({1})})},
                         {{"value", Tensor::list<float>({1})}});
  Value* positions = site.add("Squeeze", {site.add("NonZero", {ones}), site.ints({0})});
  Value* offsets = site.add("Mul", {site.cast(positions, type), site.input(2)});
  site.replace({site.add("Add", {offsets, site.input(0)})});
}

/// The standard's body gives 1 with the opposite probability.
void refuse_bernoulli(Site& site) {
  refuse("opset {} has no Bernoulli", site.target());
}

void dft_axis_to_input(Site& site) {
  site.node().set_input(2, site.constant(Tensor::scalar(site.node().get<int64_t>("axis", 1))));
  site.erase("axis");
}

void dft_axis_to_attribute(Site& site) {
  const Ints axis = site.input(2) != nullptr ? site.constant_ints(2, "axis") : Ints{-2};
  if (axis.size() != 1) refuse("its axis is not one number");
  site.set("axis", site.from_front(axis.front()));
  site.keep_inputs(2);
}

}  // namespace

void add_arithmetic_changes(Changes& changes) {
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
  for (const std::string_view op :
       {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
        "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"}) {
    changes.push_back({op, 11, nullptr, count_axes_from_front});
    changes.push_back(
        {op, op == "ReduceSum" ? 13 : 18, reduced_axes_to_input, reduced_axes_to_attribute});
  }
}

}  // namespace onnx_rewrite::passes
