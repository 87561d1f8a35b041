// What each operator needs, in order to do at any batch what it does at the traced one.

#include <algorithm>

#include "ir/error.h"
#include "passes/axes/batch_builder.h"
#include "passes/common/integers_between.h"
#include "passes/common/reshaping.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

class NodeEditor {
 public:
  NodeEditor(Node& node, const BatchFlow& flow, Value* batch)
      : node_(node), flow_(flow), batch_(batch), build_(node, flow, batch) {}

  void adapt(const Propagation& propagation) {
    const BatchPosition* from = flow_.position_of(node_.input(0));
    const BatchPosition* to = flow_.position_of(node_.output());
    for (const Move& move : propagation.moves) {
      Value* value = build_.moved(move);
      if (is_reshaping(&node_)) {
        Graph::replace_uses(*node_.output(), *value);
        return;
      }
      node_.set_input(move.operand, value);
    }
    if (propagation.indices)
      node_.set_input(1, build_.own_indices(data_, indices_, *propagation.indices));
    if (from == nullptr) return;
    if (node_.is("Shape") || node_.is("Size")) measure_traced_batch(*from);
    if (node_.is("Split")) adapt_split(*from);
    if (to == nullptr) return;
    if (is_reshaping(&node_) || propagation.drops_batch_axis) adapt_reshaping(*from, *to);
    if (node_.is("Expand")) adapt_expand(*from, *to);
    if (node_.is("MatMul") && input_dims().size() == 1) stack_vectors();
    if (node_.is("Resize")) adapt_resize(*to);
    if (node_.is("Slice")) adapt_slice(*from);
  }

 private:
  const Dims& input_dims() const { return *fact_of(node_.input(0)).dims; }
  const Dims& result_dims() const { return *fact_of(node_.output()).dims; }

  void measure_traced_batch(const BatchPosition& batch_at) {
    Value* measured = node_.output();
    const std::vector<Use> uses = measured->uses();
    Value* traced = nullptr;
    if (node_.is("Size")) {
      Value* count = build_.add("Gather", {batch_, build_.integer(0)});
      traced =
          build_.add("Mul", {build_.add("Div", {measured, count}), build_.integer(flow_.traced)});
    } else {
      const int64_t rank = std::ssize(input_dims());
      const auto start = node_.get<int64_t>("start", 0);
      const int64_t position = static_cast<int64_t>(batch_at.axis) -
                               std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
      const int64_t count = build_.fixed(result_dims().front());
      if (position < 0 || position >= count) return;
      traced = build_.add("Mul", {build_.add("Div", {measured, build_.factors(count, position)}),
                                  build_.ints(one_hot(count, position, flow_.traced, 1))});
    }
    for (const Use& use : uses) use.node->set_input(use.index, traced);
  }

  void adapt_reshaping(const BatchPosition& from, const BatchPosition& to) {
    if (node_.is("Unsqueeze") || node_.is("Squeeze")) {
      if (keeps_batch_axis(from, to)) return;
    } else if (node_.is("Flatten")) {
      const auto axis = node_.get<int64_t>("axis", 1);
      const int64_t cut = axis < 0 ? axis + std::ssize(input_dims()) : axis;
      if (std::cmp_less(from.axis, cut) == (to.axis == 0)) return;
    }
    auto constant = constant_target({.dims = build_.freed(input_dims(), from.axis)},
                                    build_.freed(result_dims(), to.axis));
    // Where another size is baked in too, a -1 for the batch would turn its failure into an answer.
    const bool may_fail = product(input_dims()) != product(result_dims());
    if (constant && may_fail && (*constant)[to.axis] == -1) constant.reset();
    Value* target = constant ? build_.ints(*constant) : computed_target(from, to);
    if (constant || !node_.is("Reshape")) node_.attributes.clear();
    node_.op_type = "Reshape";
    node_.set_input(1, target);
  }

  /// Whether a Squeeze or an Unsqueeze takes the batch where it should go as it is.
  bool keeps_batch_axis(const BatchPosition& from, const BatchPosition& to) const {
    const bool adds = node_.is("Unsqueeze");
    auto axes = shape::constant_parameter(node_, "axes");
    if (axes) axes = shape::normalize_axes(*axes, std::ssize(adds ? result_dims() : input_dims()));
    if (!axes) return false;
    const auto longer = static_cast<int64_t>(adds ? to.axis : from.axis);
    const auto shorter = static_cast<int64_t>(adds ? from.axis : to.axis);
    return std::ranges::count(*axes, longer) == 0 &&
           longer - std::ranges::count_if(*axes, [&](int64_t axis) { return axis < longer; }) ==
               shorter;
  }

  Value* computed_target(const BatchPosition& from, const BatchPosition& to) {
    const size_t count = result_dims().size();
    if (!node_.is("Reshape")) return build_.scaled(traced_result_sizes(), count, to.axis);
    const Dims* wanted = fact_of(node_.input(1)).integers();
    if (wanted == nullptr) fail(node_, "its target is unknown");
    Value* target = node_.input(1);
    const bool copies_zeros = node_.get<int64_t>("allowzero", 0) == 0;
    const auto copies = [&](size_t axis) {
      return copies_zeros && axis < count && (*wanted)[axis] == 0;
    };
    // A 0 must neither copy the batch to another axis, nor stand in for it.
    for (const size_t axis : {from.axis, to.axis}) {
      if (from.axis == to.axis || !copies(axis)) continue;
      target = build_.with_element(target, count, axis, build_.fixed(result_dims()[axis]));
    }
    if ((*wanted)[to.axis] == -1) return target;
    if (!provably_le(0, (*wanted)[to.axis])) fail(node_, "its target is unknown");
    return build_.scaled(target, count, to.axis);
  }

  /// For a Squeeze, an Unsqueeze or a Flatten: each size is fixed, or is one of the input's.
  Value* traced_result_sizes() {
    const BatchPosition& from = *flow_.position_of(node_.input(0));
    const size_t rank = input_dims().size();
    Value* sizes =
        build_.add("Div", {build_.add("Shape", {node_.input(0)}), build_.factors(rank, from.axis)});
    sizes = build_.add("Mul", {sizes, build_.ints(one_hot(rank, from.axis, flow_.traced, 1))});
    Values pieces;
    for (const Dim& size : result_dims()) {
      const int64_t axis = std::ranges::find(input_dims(), size) - input_dims().begin();
      pieces.push_back(size.is_constant() || std::cmp_equal(axis, rank)
                           ? build_.ints({build_.fixed(size)})
                           : build_.add("Gather", {sizes, build_.ints({axis})}));
    }
    return build_.add("Concat", pieces, {{"axis", int64_t{0}}});
  }

  void adapt_expand(const BatchPosition& from, const BatchPosition& to) {
    const Dims& list = *fact_of(node_.input(1)).dims;
    const int64_t count = build_.fixed(list.at(0));
    const int64_t position = static_cast<int64_t>(to.axis) + count - std::ssize(result_dims());
    if (position < 0 || result_dims()[to.axis] == 1) return;
    node_.set_input(1, build_.with_element(node_.input(1), count, position, 1));
    if (from.outer == to.outer) return;
    const Ints repeats = one_hot(input_dims().size(), from.axis, build_.fixed(to.outer), 1);
    node_.set_input(0, build_.add("Tile", {node_.input(0), build_.ints(repeats)}));
  }

  void stack_vectors() {
    const std::vector<Use> uses = node_.output()->uses();
    Value* rows = build_.ints({-1, build_.fixed(input_dims().front())});
    node_.set_input(0, build_.add("Reshape", {node_.input(0), rows}));
    node_.output()->declared = {};
    Value* flat = build_.add("Reshape", {node_.output(), build_.ints({-1})});
    for (const Use& use : uses) use.node->set_input(use.index, flat);
  }

  void adapt_resize(const BatchPosition& batch_at) {
    const Fact& sizes = fact_of(node_.input(3));
    if (!sizes.has_rank() || sizes.dims == Dims{0}) return;
    const Ints all = integers_between(0, std::ssize(result_dims()));
    const Ints axes =
        shape::normalize_axes(node_.get<Ints>("axes", all), std::ssize(all)).value_or(all);
    const auto found = std::ranges::find(axes, static_cast<int64_t>(batch_at.axis));
    if (found == axes.end()) return;
    node_.set_input(3, build_.scaled(node_.input(3), axes.size(), found - axes.begin()));
  }

  void adapt_split(const BatchPosition& batch_at) {
    const auto axis =
        shape::normalize_axis(node_.get<int64_t>("axis", 0), std::ssize(input_dims()));
    if (axis != batch_at.axis) return;
    Ints sizes;
    for (const Value* part : node_.outputs()) {
      if (part == nullptr) fail(node_, "one of its outputs is omitted");
      sizes.push_back(build_.fixed(fact_of(part).dims->at(batch_at.axis)) / flow_.traced);
    }
    const bool is_equal = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
    if (node_.opset < 13 && !is_equal) fail(node_, "before opset 13 its sizes can't be dynamic");
    erase_attribute(node_.attributes, "split");
    erase_attribute(node_.attributes, "num_outputs");
    if (node_.opset >= 13) node_.set_input(1, build_.add("Mul", {build_.ints(sizes), batch_}));
  }

  void adapt_slice(const BatchPosition& batch_at) {
    const auto cuts = shape::sliced_axes(node_).value_or(std::vector<shape::SlicedAxis>());
    const auto cut = std::ranges::find(cuts, batch_at.axis, &shape::SlicedAxis::axis);
    if (cut == cuts.end()) return;
    const size_t position = cut - cuts.begin();
    const bool takes_all = result_dims()[batch_at.axis] == input_dims()[batch_at.axis];
    const int64_t start = takes_all ? 0 : build_.fixed(*cut->start);
    const int64_t end = takes_all ? std::numeric_limits<int64_t>::max()
                                  : start + build_.fixed(result_dims()[batch_at.axis]);
    for (const auto& [name, bound] : {std::pair("starts", start), std::pair("ends", end)}) {
      Value* given = shape::parameter_input(node_, name);
      if (given == nullptr && takes_all) {
        Ints bounds = node_.get<Ints>(name);
        bounds[position] = bound;
        set_attribute(node_.attributes, name, bounds);
        continue;
      }
      if (fact_of(given).type != DataType::Int64) fail(node_, "its bounds can't be made dynamic");
      Value* bounds = build_.with_element(given, cuts.size(), position, bound);
      node_.set_input(std::string_view(name) == "starts" ? 1 : 2,
                      takes_all ? bounds : build_.scaled(bounds, cuts.size(), position));
    }
  }

  Node& node_;
  const BatchFlow& flow_;
  Value* batch_;
  BatchBuilder build_;
  /// The first two operands before any was copied.
  const Value* data_ = node_.input(0);
  const Value* indices_ = node_.input(1);
};

}  // namespace

void adapt_to_batch(Node& node, const Propagation& propagation, const BatchFlow& flow,
                    Value* batch) {
  NodeEditor editor(node, flow, batch);
  for (const Copy& copy : propagation.copies) {
    copy.node->set_input(copy.operand, BatchBuilder(*copy.node, flow, batch).copied(copy));
  }
  editor.adapt(propagation);
}

}  // namespace onnx_rewrite::passes
