// How the operators that move and select elements changed between opsets.

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/dim_sign.h"
#include "passes/opset/opset_changes.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

void axes_to_input(NodeAdapter& adapter) {
  list_to_input(adapter, "axes", 1);
}

void axes_to_attribute(NodeAdapter& adapter) {
  list_to_attribute(adapter, "axes", 1);
  adapter.keep_inputs(1);
}

void new_axes_from_front(NodeAdapter& adapter) {
  Ints axes = adapter.node().get<Ints>("axes");
  for (int64_t& axis : axes) {
    if (axis < 0) axis += adapter.rank() + std::ssize(axes);
  }
  std::ranges::sort(axes);
  adapter.set("axes", axes);
}

void expect_scan_axes_from_front(NodeAdapter& adapter) {
  for (const char* name : {"scan_input_axes", "scan_output_axes"}) {
    if (std::ranges::any_of(adapter.node().get<Ints>(name, {}),
                            [](int64_t at) { return at < 0; })) {
      refuse("before opset 11 its {} may not be negative", name);
    }
  }
}

void refuse_batched_scan(NodeAdapter& /*adapter*/) {
  refuse("it has a batch axis in opset 8 alone");
}

void expect_no_kind(NodeAdapter& adapter, TypeKind kind, std::string_view plural) {
  const auto has_kind = [&](const Value* value) { return fact_of(value).kind == kind; };
  if (std::ranges::any_of(adapter.node().inputs(), has_kind) ||
      std::ranges::any_of(adapter.node().outputs(), has_kind)) {
    refuse("at opset {} it cannot carry {}", adapter.target(), plural);
  }
}

void expect_no_sequence(NodeAdapter& adapter) {
  expect_no_kind(adapter, TypeKind::Sequence, "sequences");
}

void expect_no_optional(NodeAdapter& adapter) {
  expect_no_kind(adapter, TypeKind::Optional, "optionals");
}

void expect_branches_alike(NodeAdapter& adapter) {
  const Values& taken = adapter.node().get<Subgraph>("then_branch")->outputs();
  const Values& other = adapter.node().get<Subgraph>("else_branch")->outputs();
  const auto may_be_alike = [](const Value* a, const Value* b) {
    return !fact_of(a).dims || !fact_of(b).dims ||
           std::ranges::equal(*fact_of(a).dims, *fact_of(b).dims, std::not_fn(provably_different));
  };
  if (!std::ranges::equal(taken, other, may_be_alike)) {
    refuse("before opset 11 its branches must give the same shapes");
  }
}

void bypass_unless_tensor(NodeAdapter& adapter) {
  const TypeKind kind = adapter.fact(0).kind;
  if (kind == TypeKind::Optional || (kind == TypeKind::Sequence && adapter.target() < 14)) {
    adapter.replace({adapter.input(0)});
  }
}

void slice_to_inputs(NodeAdapter& adapter) {
  list_to_input(adapter, "starts", 1);
  list_to_input(adapter, "ends", 2);
  list_to_input(adapter, "axes", 3);
}

void slice_to_attributes(NodeAdapter& adapter) {
  if (adapter.input(4) != nullptr && std::ranges::any_of(adapter.constant_ints(4, "steps"),
                                                         [](int64_t step) { return step != 1; })) {
    refuse("before opset 10 it has no steps");
  }
  list_to_attribute(adapter, "starts", 1);
  list_to_attribute(adapter, "ends", 2);
  list_to_attribute(adapter, "axes", 3);
  count_axes_from_front(adapter);
  adapter.keep_inputs(1);
}

void sliced_axes_from_front(NodeAdapter& adapter) {
  std::optional<Ints> axes = shape::constant_parameter(adapter.node(), "axes");
  if (!axes || std::ranges::none_of(*axes, [](int64_t axis) { return axis < 0; })) return;
  for (int64_t& axis : *axes) axis = adapter.from_front(axis);
  adapter.node().set_input(3, adapter.cast(adapter.ints(*axes), adapter.type(3)));
}

void slice_whole_shape(NodeAdapter& adapter) {
  const auto start = adapter.node().get<int64_t>("start", 0);
  const auto end = adapter.node().get<int64_t>("end", kToTheEnd);
  adapter.erase("end");
  if (start == 0 && end == kToTheEnd) return;
  adapter.replace({adapter.slice(adapter.add("Shape", {adapter.input(0)}), start, end)});
}

void split_to_input(NodeAdapter& adapter) {
  list_to_input(adapter, "split", 1);
}

void split_to_attribute(NodeAdapter& adapter) {
  const std::optional<Dims> sizes = shape::symbolic_parameter(adapter.node(), "split");
  if (adapter.input(1) == nullptr || (sizes && as_constants(*sizes))) {
    list_to_attribute(adapter, "split", 1);
  } else if (!sizes || std::ranges::count(*sizes, sizes->front()) != std::ssize(*sizes)) {
    Value* axes = adapter.ints({adapter.node().get<int64_t>("axis", 0)});
    Value* start = adapter.ints({0});
    Values parts;
    for (int64_t index = 0; index < std::ssize(adapter.node().outputs()); ++index) {
      Value* size = adapter.slice(adapter.input(1), index, index + 1);
      Value* end = index == 0 ? size : adapter.add("Add", {start, size});
      parts.push_back(
          adapter.add("Slice", {adapter.input(0), std::exchange(start, end), end, axes}));
    }
    adapter.replace(parts);
    return;
  }
  adapter.keep_inputs(1);
}

void count_parts(NodeAdapter& adapter) {
  if (adapter.input(1) == nullptr)
    adapter.set("num_outputs", int64_t{std::ssize(adapter.node().outputs())});
}

/// Only with "num_outputs" may the last part be smaller.
void size_parts(NodeAdapter& adapter) {
  const auto count = adapter.node().get<int64_t>("num_outputs", 0);
  adapter.erase("num_outputs");
  if (count <= 1 || adapter.input(1) != nullptr) return;
  if (count != std::ssize(adapter.node().outputs()))
    refuse("num_outputs is not its number of outputs");
  const auto axis = adapter.node().get<int64_t>("axis", 0);
  const Fact& data = adapter.fact(0);
  if (data.dims && exact_quotient(data.dims->at(adapter.from_front(axis)), count)) return;

  Value* whole = adapter.add("Shape", {adapter.input(0)},
                             {{"start", axis}, {"end", axis == -1 ? kToTheEnd : axis + 1}});
  Value* others = adapter.ints({count - 1});
  Value* part = adapter.add("Div", {adapter.add("Add", {whole, others}), adapter.ints({count})});
  Values sizes(count, part);
  sizes.back() = adapter.add("Sub", {whole, adapter.add("Mul", {part, others})});
  adapter.node().set_input(1, adapter.add("Concat", sizes, {{"axis", int64_t{0}}}));
}

/// Without "allowzero", a 0 in the target copies the input's size.
void copy_at_zeros(NodeAdapter& adapter) {
  if (adapter.node().get<int64_t>("allowzero", 0) == 0) return;
  const std::optional<Dims>& own = adapter.fact(0).dims;
  const Dims* target = adapter.fact(1).integers();
  bool is_alike = target != nullptr;
  for (size_t axis = 0; is_alike && axis < target->size(); ++axis) {
    const Dim& size = (*target)[axis];
    is_alike = provably_different(size, 0) || (own && axis < own->size() && (*own)[axis] == size);
  }
  if (is_alike || (own && all_positive(*own))) {
    adapter.erase("allowzero");
    return;
  }
  const std::optional<Ints> sizes = target != nullptr ? as_constants(*target) : std::nullopt;
  if (!sizes) refuse("its target may hold a 0, which before opset 14 copies the input's size");
  adapter.replace({adapter.constant(Tensor::zeros(adapter.type(), *sizes))});
}

void pad_to_inputs(NodeAdapter& adapter) {
  list_to_input(adapter, "pads", 1);
  const auto value = adapter.node().get<float>("value", 0);
  if (value != 0) adapter.node().set_input(2, adapter.scalar(value, adapter.type()));
  adapter.erase("value");
}

void pad_to_attributes(NodeAdapter& adapter) {
  list_to_attribute(adapter, "pads", 1);
  if (adapter.input(2) != nullptr) {
    for (const double value : adapter.constant_reals(2, "value")) {
      adapter.set("value", static_cast<float>(value));
    }
  }
  adapter.keep_inputs(1);
}

void pad_every_axis(NodeAdapter& adapter) {
  if (adapter.input(3) != nullptr) {
    const Ints axes = adapter.constant_ints(3, "axes");
    const int64_t count = std::ssize(axes);
    // Each amount is picked from those that are given, with a 0 behind them.
    Ints picks(2 * adapter.rank(), 2 * count);
    for (int64_t index = 0; index < count; ++index) {
      picks[adapter.from_front(axes[index])] = index;
      picks[adapter.from_front(axes[index]) + adapter.rank()] = count + index;
    }
    Value* given =
        adapter.add("Concat", {adapter.input(1), adapter.ints({0})}, {{"axis", int64_t{0}}});
    adapter.node().set_input(1, adapter.add("Gather", {given, adapter.ints(picks)}));
  }
  adapter.keep_inputs(3);
}

void expect_no_wrap(NodeAdapter& adapter) {
  if (adapter.node().get<std::string>("mode", "") == "wrap")
    refuse("before opset 19 it cannot wrap");
}

/// Negative indices selected nothing before opset 11, and count from the end since.
void move_negative_classes(NodeAdapter& adapter) {
  if (adapter.fact(0).range.low >= 0) return;
  Value* indices = adapter.cast(adapter.input(0), DataType::Int64);
  Value* depth =
      adapter.add("Reshape", {adapter.cast(adapter.input(1), DataType::Int64), adapter.ints({})});
  Value* is_negative = adapter.add("Less", {indices, adapter.scalar(0, DataType::Int64)});
  Value* moved = adapter.node().opset < 11 ? depth : adapter.add("Add", {indices, depth});
  adapter.node().set_input(
      0, adapter.cast(adapter.add("Where", {is_negative, moved, indices}), adapter.type()));
}

/// Before opset 11, indices count from the front only.
void count_indices_from_front(NodeAdapter& adapter) {
  if (adapter.fact(1).range.low >= 0) return;
  Value* indices = adapter.input(1);
  const DataType type = adapter.type(1);
  Value* axis = adapter.constant(Tensor::scalar(adapter.node().get<int64_t>("axis", 0)));
  Value* size =
      adapter.cast(adapter.add("Gather", {adapter.add("Shape", {adapter.input(0)}), axis}), type);
  // Less takes no integers before opset 9.
  const DataType compared = adapter.target() < 9 ? DataType::Float : type;
  Value* is_negative =
      adapter.add("Less", {adapter.cast(indices, compared), adapter.scalar(0, compared)});
  Value* shift = adapter.add("Mul", {adapter.cast(is_negative, type), size});
  adapter.node().set_input(1, adapter.add("Add", {indices, shift}));
}

void rename_scatter(NodeAdapter& adapter) {
  adapter.node().op_type = adapter.node().is("Scatter") ? "ScatterElements" : "Scatter";
}

void scatter_from_front(NodeAdapter& adapter) {
  count_indices_from_front(adapter);
  rename_scatter(adapter);
}

void expect_old_reduction(NodeAdapter& adapter) {
  const auto reduction = adapter.node().get<std::string>("reduction", "none");
  if (reduction == "max" || reduction == "min") {
    refuse("before opset 18 it cannot reduce by {}", reduction);
  }
}

/// The mode CRD is DCR over channels in another order.
void depth_first(NodeAdapter& adapter) {
  if (adapter.node().get<std::string>("mode", "DCR") != "CRD") return;
  const auto block = adapter.node().get<int64_t>("blocksize");
  const auto channels = adapter.rank() == 4 ? adapter.fact(0).dims->at(1).constant() : std::nullopt;
  if (!channels || block < 1 || block > *channels || *channels > (1 << 20)) {
    refuse("before opset 11 it has no mode CRD");
  }
  const int64_t cells = block * block;
  Ints order;
  for (int64_t cell = 0; cell < cells && cell < *channels; ++cell) {
    for (int64_t from = cell; from < *channels; from += cells) order.push_back(from);
  }
  adapter.node().set_input(
      0, adapter.add("Gather", {adapter.input(0), adapter.ints(order)}, {{"axis", int64_t{1}}}));
  adapter.erase("mode");
}

void triangle_by_mask(NodeAdapter& adapter) {
  Value* sizes = adapter.add("Shape", {adapter.input(0)}, {{"start", int64_t{-2}}});
  const auto number = [&](double value) { return adapter.scalar(value, DataType::Int64); };
  const auto positions = [&](double axis) {
    return adapter.add("Range",
                       {number(0), adapter.add("Gather", {sizes, number(axis)}), number(1)});
  };
  Value* diagonal = adapter.add("Unsqueeze", {positions(0), adapter.ints({1})});
  if (adapter.input(1) != nullptr) diagonal = adapter.add("Add", {diagonal, adapter.input(1)});
  const char* outside = adapter.node().get<int64_t>("upper", 1) != 0 ? "Less" : "Greater";
  Value* is_cut = adapter.add(outside, {positions(1), diagonal});
  adapter.replace(
      {adapter.type() == DataType::Bool
           ? adapter.add("And", {adapter.add("Not", {is_cut}), adapter.input(0)})
           : adapter.add("Where", {is_cut, adapter.scalar(0, adapter.type()), adapter.input(0)})});
}

}  // namespace

void list_to_input(NodeAdapter& adapter, std::string_view name, size_t input) {
  if (const auto* list = adapter.node().find<Ints>(name)) {
    adapter.node().set_input(input, adapter.ints(*list));
    adapter.erase(name);
  }
}

void list_to_attribute(NodeAdapter& adapter, std::string_view name, size_t input) {
  if (adapter.input(input) == nullptr) return;
  const Ints list = adapter.constant_ints(input, name);
  if (list.empty()) refuse("at opset {} its {} may not be empty", adapter.target(), name);
  adapter.set(name, list);
}

void count_axes_from_front(NodeAdapter& adapter) {
  if (const auto axis = adapter.node().get<int64_t>("axis", 0); axis < 0) {
    adapter.set("axis", adapter.from_front(axis));
  }
  Ints axes = adapter.node().get<Ints>("axes", {});
  for (int64_t& axis : axes) axis = adapter.from_front(axis);
  if (!axes.empty()) adapter.set("axes", axes);
}

void add_layout_changes(OpsetChanges& changes) {
  changes.insert(changes.end(), {
                                    {"Compress", 11, nullptr, count_axes_from_front},
                                    {"Concat", 11, nullptr, count_axes_from_front},
                                    {"DepthToSpace", 11, nullptr, depth_first},
                                    {"Flatten", 11, nullptr, count_axes_from_front},
                                    {"Gather", 11, nullptr, count_indices_from_front},
                                    {"Identity", 16, nullptr, bypass_unless_tensor},
                                    {"Identity", 14, nullptr, bypass_unless_tensor},
                                    {"If", 11, nullptr, expect_branches_alike},
                                    {"If", 13, nullptr, expect_no_sequence},
                                    {"If", 16, nullptr, expect_no_optional},
                                    {"Loop", 13, nullptr, expect_no_sequence},
                                    {"Loop", 16, nullptr, expect_no_optional},
                                    {"OneHot", 11, move_negative_classes, move_negative_classes},
                                    {"Pad", 11, pad_to_inputs, pad_to_attributes},
                                    {"Pad", 18, nullptr, pad_every_axis},
                                    {"Pad", 19, nullptr, expect_no_wrap},
                                    {"Reshape", 14, nullptr, copy_at_zeros},
                                    {"Scan", 9, refuse_batched_scan, refuse_batched_scan},
                                    {"Scan", 11, nullptr, expect_scan_axes_from_front},
                                    {"Scatter", 11, rename_scatter, nullptr},
                                    {"ScatterElements", 11, nullptr, scatter_from_front},
                                    {"ScatterElements", 18, nullptr, expect_old_reduction},
                                    {"ScatterND", 18, nullptr, expect_old_reduction},
                                    {"Shape", 15, nullptr, slice_whole_shape},
                                    {"Slice", 10, slice_to_inputs, slice_to_attributes},
                                    {"Slice", 11, nullptr, sliced_axes_from_front},
                                    {"Split", 11, nullptr, count_axes_from_front},
                                    {"Split", 13, split_to_input, split_to_attribute},
                                    {"Split", 18, count_parts, size_parts},
                                    {"Squeeze", 11, nullptr, count_axes_from_front},
                                    {"Squeeze", 13, axes_to_input, axes_to_attribute},
                                    {"Trilu", 14, nullptr, triangle_by_mask},
                                    {"Unsqueeze", 11, nullptr, new_axes_from_front},
                                    {"Unsqueeze", 13, axes_to_input, axes_to_attribute},
                                });
}

}  // namespace onnx_rewrite::passes
