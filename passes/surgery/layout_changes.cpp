// How the operators that move and select elements changed between opsets.

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/dim_sign.h"
#include "passes/surgery/opset_changes.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

void axes_to_input(Site& site) {
  list_to_input(site, "axes", 1);
}

void axes_to_attribute(Site& site) {
  list_to_attribute(site, "axes", 1);
  site.keep_inputs(1);
}

void new_axes_from_front(Site& site) {
  Ints axes = site.node().get<Ints>("axes");
  for (int64_t& axis : axes) {
    if (axis < 0) axis += site.rank() + std::ssize(axes);
  }
  std::ranges::sort(axes);
  site.set("axes", axes);
}

void expect_scan_axes_from_front(Site& site) {
  for (const char* name : {"scan_input_axes", "scan_output_axes"}) {
    if (std::ranges::any_of(site.node().get<Ints>(name, {}), [](int64_t at) { return at < 0; })) {
      refuse("before opset 11 its {} may not be negative", name);
    }
  }
}

void refuse_batched_scan(Site& /*site*/) {
  refuse("it has a batch axis in opset 8 alone");
}

void expect_no_kind(Site& site, TypeKind kind, std::string_view plural) {
  const auto has_kind = [&](const Value* value) { return fact_of(value).kind == kind; };
  if (std::ranges::any_of(site.node().inputs(), has_kind) ||
      std::ranges::any_of(site.node().outputs(), has_kind)) {
    refuse("at opset {} it cannot carry {}", site.target(), plural);
  }
}

void expect_no_sequence(Site& site) {
  expect_no_kind(site, TypeKind::Sequence, "sequences");
}

void expect_no_optional(Site& site) {
  expect_no_kind(site, TypeKind::Optional, "optionals");
}

void expect_branches_alike(Site& site) {
  const Values& taken = site.node().get<Subgraph>("then_branch")->outputs();
  const Values& other = site.node().get<Subgraph>("else_branch")->outputs();
  const auto may_be_alike = [](const Value* a, const Value* b) {
    return !fact_of(a).dims || !fact_of(b).dims ||
           std::ranges::equal(*fact_of(a).dims, *fact_of(b).dims, std::not_fn(provably_different));
  };
  if (!std::ranges::equal(taken, other, may_be_alike)) {
    refuse("before opset 11 its branches must give the same shapes");
  }
}

void bypass_unless_tensor(Site& site) {
  const TypeKind kind = site.fact(0).kind;
  if (kind == TypeKind::Optional || (kind == TypeKind::Sequence && site.target() < 14)) {
    site.replace({site.input(0)});
  }
}

void slice_to_inputs(Site& site) {
  list_to_input(site, "starts", 1);
  list_to_input(site, "ends", 2);
  list_to_input(site, "axes", 3);
}

void slice_to_attributes(Site& site) {
  if (site.input(4) != nullptr &&
      std::ranges::any_of(site.constant_ints(4, "steps"), [](int64_t step) { return step != 1; })) {
    refuse("before opset 10 it has no steps");
  }
  list_to_attribute(site, "starts", 1);
  list_to_attribute(site, "ends", 2);
  list_to_attribute(site, "axes", 3);
  count_axes_from_front(site);
  site.keep_inputs(1);
}

void sliced_axes_from_front(Site& site) {
  std::optional<Ints> axes = shape::constant_parameter(site.node(), "axes");
  if (!axes || std::ranges::none_of(*axes, [](int64_t axis) { return axis < 0; })) return;
  for (int64_t& axis : *axes) axis = site.from_front(axis);
  site.node().set_input(3, site.cast(site.ints(*axes), site.type(3)));
}

void slice_whole_shape(Site& site) {
  const auto start = site.node().get<int64_t>("start", 0);
  const auto end = site.node().get<int64_t>("end", kToTheEnd);
  site.erase("end");
  if (start == 0 && end == kToTheEnd) return;
  site.replace({site.slice(site.add("Shape", {site.input(0)}), start, end)});
}

void split_to_input(Site& site) {
  list_to_input(site, "split", 1);
}

void split_to_attribute(Site& site) {
  const std::optional<Dims> sizes = shape::symbolic_parameter(site.node(), "split");
  if (site.input(1) == nullptr || (sizes && as_constants(*sizes))) {
    list_to_attribute(site, "split", 1);
  } else if (!sizes || std::ranges::count(*sizes, sizes->front()) != std::ssize(*sizes)) {
    Value* axes = site.ints({site.node().get<int64_t>("axis", 0)});
    Value* start = site.ints({0});
    Values parts;
    for (int64_t index = 0; index < std::ssize(site.node().outputs()); ++index) {
      Value* size = site.slice(site.input(1), index, index + 1);
      Value* end = index == 0 ? size : site.add("Add", {start, size});
      parts.push_back(site.add("Slice", {site.input(0), std::exchange(start, end), end, axes}));
    }
    site.replace(parts);
    return;
  }
  site.keep_inputs(1);
}

void count_parts(Site& site) {
  if (site.input(1) == nullptr) site.set("num_outputs", int64_t{std::ssize(site.node().outputs())});
}

/// Only with "num_outputs" may the last part be smaller.
void size_parts(Site& site) {
  const auto count = site.node().get<int64_t>("num_outputs", 0);
  site.erase("num_outputs");
  if (count <= 1 || site.input(1) != nullptr) return;
  if (count != std::ssize(site.node().outputs()))
    refuse("num_outputs is not its number of outputs");
  const auto axis = site.node().get<int64_t>("axis", 0);
  const Fact& data = site.fact(0);
  if (data.dims && exact_quotient(data.dims->at(site.from_front(axis)), count)) return;

  Value* whole = site.add("Shape", {site.input(0)},
                          {{"start", axis}, {"end", axis == -1 ? kToTheEnd : axis + 1}});
  Value* others = site.ints({count - 1});
  Value* part = site.add("Div", {site.add("Add", {whole, others}), site.ints({count})});
  Values sizes(count, part);
  sizes.back() = site.add("Sub", {whole, site.add("Mul", {part, others})});
  site.node().set_input(1, site.add("Concat", sizes, {{"axis", int64_t{0}}}));
}

/// Without "allowzero", a 0 in the target copies the input's size.
void copy_at_zeros(Site& site) {
  if (site.node().get<int64_t>("allowzero", 0) == 0) return;
  const std::optional<Dims>& own = site.fact(0).dims;
  const Dims* target = site.fact(1).integers();
  bool is_alike = target != nullptr;
  for (size_t axis = 0; is_alike && axis < target->size(); ++axis) {
    const Dim& size = (*target)[axis];
    is_alike = provably_different(size, 0) || (own && axis < own->size() && (*own)[axis] == size);
  }
  if (is_alike || (own && all_positive(*own))) {
    site.erase("allowzero");
    return;
  }
  const std::optional<Ints> sizes = target != nullptr ? as_constants(*target) : std::nullopt;
  if (!sizes) refuse("its target may hold a 0, which before opset 14 copies the input's size");
  site.replace({site.constant(Tensor::zeros(site.type(), *sizes))});
}

void pad_to_inputs(Site& site) {
  list_to_input(site, "pads", 1);
  const auto value = site.node().get<float>("value", 0);
  if (value != 0) site.node().set_input(2, site.scalar(value, site.type()));
  site.erase("value");
}

void pad_to_attributes(Site& site) {
  list_to_attribute(site, "pads", 1);
  if (site.input(2) != nullptr) {
    for (const double value : site.constant_reals(2, "value")) {
      site.set("value", static_cast<float>(value));
    }
  }
  site.keep_inputs(1);
}

void pad_every_axis(Site& site) {
  if (site.input(3) != nullptr) {
    const Ints axes = site.constant_ints(3, "axes");
    const int64_t count = std::ssize(axes);
    // Each amount is picked from those that are given, with a 0 behind them.
    Ints picks(2 * site.rank(), 2 * count);
    for (int64_t index = 0; index < count; ++index) {
      picks[site.from_front(axes[index])] = index;
      picks[site.from_front(axes[index]) + site.rank()] = count + index;
    }
    Value* given = site.add("Concat", {site.input(1), site.ints({0})}, {{"axis", int64_t{0}}});
    site.node().set_input(1, site.add("Gather", {given, site.ints(picks)}));
  }
  site.keep_inputs(3);
}

void expect_no_wrap(Site& site) {
  if (site.node().get<std::string>("mode", "") == "wrap") refuse("before opset 19 it cannot wrap");
}

/// Negative indices selected nothing before opset 11, and count from the end since.
void move_negative_classes(Site& site) {
  if (site.fact(0).range.low >= 0) return;
  Value* indices = site.cast(site.input(0), DataType::Int64);
  Value* depth = site.add("Reshape", {site.cast(site.input(1), DataType::Int64), site.ints({})});
  Value* is_negative = site.add("Less", {indices, site.scalar(0, DataType::Int64)});
  Value* moved = site.node().opset < 11 ? depth : site.add("Add", {indices, depth});
  site.node().set_input(0,
                        site.cast(site.add("Where", {is_negative, moved, indices}), site.type()));
}

/// Before opset 11, indices count from the front only.
void count_indices_from_front(Site& site) {
  if (site.fact(1).range.low >= 0) return;
  Value* indices = site.input(1);
  const DataType type = site.type(1);
  Value* axis = site.constant(Tensor::scalar(site.node().get<int64_t>("axis", 0)));
  Value* size = site.cast(site.add("Gather", {site.add("Shape", {site.input(0)}), axis}), type);
  // Less takes no integers before opset 9.
  const DataType compared = site.target() < 9 ? DataType::Float : type;
  Value* is_negative = site.add("Less", {site.cast(indices, compared), site.scalar(0, compared)});
  Value* shift = site.add("Mul", {site.cast(is_negative, type), size});
  site.node().set_input(1, site.add("Add", {indices, shift}));
}

void rename_scatter(Site& site) {
  site.node().op_type = site.node().is("Scatter") ? "ScatterElements" : "Scatter";
}

void scatter_from_front(Site& site) {
  count_indices_from_front(site);
  rename_scatter(site);
}

void expect_old_reduction(Site& site) {
  const auto reduction = site.node().get<std::string>("reduction", "none");
  if (reduction == "max" || reduction == "min") {
    refuse("before opset 18 it cannot reduce by {}", reduction);
  }
}

/// The mode CRD is DCR over channels in another order.
void depth_first(Site& site) {
  if (site.node().get<std::string>("mode", "DCR") != "CRD") return;
  const auto block = site.node().get<int64_t>("blocksize");
  const auto channels = site.rank() == 4 ? site.fact(0).dims->at(1).constant() : std::nullopt;
  if (!channels || block < 1 || block > *channels || *channels > (1 << 20)) {
    refuse("before opset 11 it has no mode CRD");
  }
  const int64_t cells = block * block;
  Ints order;
  for (int64_t cell = 0; cell < cells && cell < *channels; ++cell) {
    for (int64_t from = cell; from < *channels; from += cells) order.push_back(from);
  }
  site.node().set_input(
      0, site.add("Gather", {site.input(0), site.ints(order)}, {{"axis", int64_t{1}}}));
  site.erase("mode");
}

void triangle_by_mask(Site& site) {
  Value* sizes = site.add("Shape", {site.input(0)}, {{"start", int64_t{-2}}});
  const auto number = [&](double value) { return site.scalar(value, DataType::Int64); };
  const auto positions = [&](double axis) {
    return site.add("Range", {number(0), site.add("Gather", {sizes, number(axis)}), number(1)});
  };
  Value* diagonal = site.add("Unsqueeze", {positions(0), site.ints({1})});
  if (site.input(1) != nullptr) diagonal = site.add("Add", {diagonal, site.input(1)});
  const char* outside = site.node().get<int64_t>("upper", 1) != 0 ? "Less" : "Greater";
  Value* is_cut = site.add(outside, {positions(1), diagonal});
  site.replace({site.type() == DataType::Bool
                    ? site.add("And", {site.add("Not", {is_cut}), site.input(0)})
                    : site.add("Where", {is_cut, site.scalar(0, site.type()), site.input(0)})});
}

}  // namespace

void list_to_input(Site& site, std::string_view name, size_t input) {
  if (const auto* list = site.node().find<Ints>(name)) {
    site.node().set_input(input, site.ints(*list));
    site.erase(name);
  }
}

void list_to_attribute(Site& site, std::string_view name, size_t input) {
  if (site.input(input) == nullptr) return;
  const Ints list = site.constant_ints(input, name);
  if (list.empty()) refuse("at opset {} its {} may not be empty", site.target(), name);
  site.set(name, list);
}

void count_axes_from_front(Site& site) {
  if (const auto axis = site.node().get<int64_t>("axis", 0); axis < 0) {
    site.set("axis", site.from_front(axis));
  }
  Ints axes = site.node().get<Ints>("axes", {});
  for (int64_t& axis : axes) axis = site.from_front(axis);
  if (!axes.empty()) site.set("axes", axes);
}

void add_layout_changes(Changes& changes) {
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
