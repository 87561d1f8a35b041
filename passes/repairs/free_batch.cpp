// The model is first fixed at the traced batch, where all its sizes mean what its author meant.
// Values without the batch keep that meaning, even those that measure a batch. Each node through
// which the batch passes then gets the sizes that it needs at any batch.

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "ir/clone.h"
#include "ir/error.h"
#include "passes/repairs/batch.h"
#include "passes/repairs/batch_routes.h"
#include "passes/repairs/operands.h"
#include "passes/reshaping.h"
#include "passes/simplify.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

Ints one_hot(size_t count, size_t position, int64_t hot, int64_t cold) {
  Ints values(count, cold);
  values.at(position) = hot;
  return values;
}

/// Adapts one node to any batch.
class NodeEditor {
 public:
  /// `batch` is an int64[1] that holds the batch.
  NodeEditor(Node& node, const BatchFlow& flow, Value* batch)
      : node_(node), flow_(flow), batch_(batch), build_(node) {}

  void adapt(const Route& route) {
    const Place* from = flow_.place_of(node_.input(0));
    const Place* to = flow_.place_of(node_.output());
    for (const Move& move : route.moves) {
      Value* value = moved(move);
      if (is_reshaping(&node_)) {
        Graph::replace_uses(*node_.output(), *value);
        return;
      }
      node_.set_input(move.operand, value);
    }
    if (route.indices) move_indices(*route.indices);
    if (from == nullptr) return;
    if (node_.is("Shape") || node_.is("Size")) measure_traced_batch(*from);
    if (node_.is("Split")) adapt_split(*from);
    if (to == nullptr) return;
    if (is_reshaping(&node_)) adapt_reshaping(*from, *to);
    if (node_.is("Expand")) adapt_expand(*from, *to);
    if (node_.is("MatMul") && input_dims().size() == 1) stack_vectors();
    if (node_.is("Resize")) adapt_resize(*to);
    if (node_.is("Slice")) adapt_slice(*from);
  }

  void copy_operand(const Copy& copy) {
    Value* value = node_.input(copy.operand);
    const Dims dims = *fact_of(value).dims;
    const size_t axis = copy.place.axis;
    const Dim inner = *inner_size(value, copy.place, flow_.traced);
    if (flow_.traced > 1) value = first_sample(value, copy.place, inner);
    if (copy.place.outer != 1) {
      Dims apart = dims;
      apart[axis] = inner;
      apart.insert(apart.begin() + static_cast<ptrdiff_t>(axis), copy.place.outer);
      value = reshape(value, dims, apart);
      value = build_.add("Tile", {value, factors(apart.size(), axis + 1)});
      apart[axis + 1] = inner * symbol();
      value = reshape(value, apart, freed(dims, axis));
    } else if (!copy.broadcasts) {
      const bool expands = inner == 1 && node_.graph().opset() >= 8;
      value = build_.add(expands ? "Expand" : "Tile", {value, factors(dims.size(), axis)});
    }
    node_.set_input(copy.operand, value);
  }

 private:
  static Dim symbol() {
    return Dim(Atom{.kind = Atom::Kind::InputSize,
                    .key = std::numeric_limits<uint64_t>::max(),
                    .bounds = {1, std::numeric_limits<int32_t>::max()}});
  }

  Dims freed(Dims dims, size_t axis) const {
    dims[axis] = floor_div(dims[axis], flow_.traced) * symbol();
    return dims;
  }

  const Dims& input_dims() const { return *fact_of(node_.input(0)).dims; }
  const Dims& result_dims() const { return *fact_of(node_.output()).dims; }

  int64_t fixed(const Dim& size) const {
    if (!size.is_constant()) fail(node_, "the batch shares an axis with a dynamic size");
    return size.offset();
  }

  /// A list of ones, with the batch at one position.
  Value* factors(size_t count, size_t position) const {
    Values pieces = {batch_};
    if (position > 0) pieces.insert(pieces.begin(), build_.ints(Ints(position, 1)));
    if (position + 1 < count) pieces.push_back(build_.ints(Ints(count - position - 1, 1)));
    if (count == 1) return batch_;
    return build_.add("Concat", pieces, {{"axis", int64_t{0}}});
  }

  /// Takes one element of a list of sizes from the traced batch to the actual one.
  Value* scaled(Value* sizes, size_t count, size_t position) const {
    if (flow_.traced > 1) {
      sizes = build_.add("Div", {sizes, build_.ints(one_hot(count, position, flow_.traced, 1))});
    }
    return build_.add("Mul", {sizes, factors(count, position)});
  }

  Value* with_element(Value* list, size_t count, size_t position, int64_t element) const {
    Value* cleared = build_.add("Mul", {list, build_.ints(one_hot(count, position, 0, 1))});
    return build_.add("Add", {cleared, build_.ints(one_hot(count, position, element, 0))});
  }

  Value* reshape(Value* value, const Dims& from, const Dims& to) const {
    if (const auto target = constant_target({.dims = from}, to)) {
      return build_.add("Reshape", {value, build_.ints(*target)});
    }
    // The batch is spelled out, which leaves the -1 for one other dynamic size.
    Ints target;
    std::optional<size_t> batch_axis;
    for (const Dim& size : to) {
      const Dim per_sample = exact_quotient(size, symbol()).value_or(size);
      if (per_sample.is_constant() && !size.is_constant()) batch_axis = target.size();
      target.push_back(per_sample.constant().value_or(-1));
    }
    if (!batch_axis || std::ranges::count(target, -1) > 1 || std::ranges::count(target, 0) > 0) {
      fail(node_, "an operand has too many dynamic axes to be rearranged");
    }
    Value* sizes = build_.add("Mul", {build_.ints(target), factors(target.size(), *batch_axis)});
    return build_.add("Reshape", {value, sizes});
  }

  Value* moved(const Move& move) const {
    Value* value = node_.input(move.operand);
    const Place& from = *flow_.place_of(value);
    const Dim before = elements_before(*fact_of(value).dims, from);
    const Dim after = elements_before(move.sizes, move.place);
    Dims sizes = freed(*fact_of(value).dims, from.axis);
    if (before != after) {
      // The batch changes places with what lies between its two positions.
      const bool moves_forward = exact_quotient(before, after).has_value();
      const Dim& first = moves_forward ? after : before;
      const Dim& last = moves_forward ? before : after;
      Dims blocks = {first, symbol(), *exact_quotient(last, first),
                     *exact_quotient(product(move.sizes), last)};
      if (moves_forward) std::swap(blocks[1], blocks[2]);
      value =
          build_.add("Transpose", {reshape(value, sizes, blocks)}, {{"perm", Ints{0, 2, 1, 3}}});
      std::swap(blocks[1], blocks[2]);
      sizes = blocks;
    }
    return reshape(value, sizes, freed(move.sizes, move.place.axis));
  }

  Value* first_sample(Value* value, const Place& place, const Dim& inner) const {
    Ints positions(fixed(place.outer) * fixed(inner));
    for (int64_t index = 0; int64_t& position : positions) {
      position = index / inner.offset() * inner.offset() * flow_.traced + index % inner.offset();
      ++index;
    }
    return build_.add("Gather", {value, build_.ints(positions)},
                      {{"axis", static_cast<int64_t>(place.axis)}});
  }

  void measure_traced_batch(const Place& place) {
    Value* measured = node_.output();
    const std::vector<Use> uses = measured->uses();
    Value* traced = nullptr;
    if (node_.is("Size")) {
      Value* count = build_.add("Gather", {batch_, build_.scalar(0)});
      traced =
          build_.add("Mul", {build_.add("Div", {measured, count}), build_.scalar(flow_.traced)});
    } else {
      const int64_t rank = std::ssize(input_dims());
      const auto start = node_.get<int64_t>("start", 0);
      const int64_t position = static_cast<int64_t>(place.axis) -
                               std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
      const int64_t count = fixed(result_dims().front());
      if (position < 0 || position >= count) return;
      traced = build_.add("Mul", {build_.add("Div", {measured, factors(count, position)}),
                                  build_.ints(one_hot(count, position, flow_.traced, 1))});
    }
    for (const Use& use : uses) use.node->set_input(use.index, traced);
  }

  void adapt_reshaping(const Place& from, const Place& to) {
    if (node_.is("Unsqueeze") || node_.is("Squeeze")) {
      if (keeps_batch_axis(from, to)) return;
    } else if (node_.is("Flatten")) {
      const auto axis = node_.get<int64_t>("axis", 1);
      const int64_t cut = axis < 0 ? axis + std::ssize(input_dims()) : axis;
      if (std::cmp_less(from.axis, cut) == (to.axis == 0)) return;
    }
    const auto constant =
        constant_target({.dims = freed(input_dims(), from.axis)}, freed(result_dims(), to.axis));
    Value* target = constant ? build_.ints(*constant) : computed_target(from, to);
    if (constant || !node_.is("Reshape")) node_.attributes.clear();
    node_.op_type = "Reshape";
    node_.set_input(1, target);
  }

  /// Whether a Squeeze or an Unsqueeze takes the batch where it should go as it is.
  bool keeps_batch_axis(const Place& from, const Place& to) const {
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

  Value* computed_target(const Place& from, const Place& to) const {
    const size_t count = result_dims().size();
    if (!node_.is("Reshape")) return scaled(traced_result_sizes(), count, to.axis);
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
      target = with_element(target, count, axis, fixed(result_dims()[axis]));
    }
    if ((*wanted)[to.axis] == -1) return target;
    if (!provably_le(0, (*wanted)[to.axis])) fail(node_, "its target is unknown");
    return scaled(target, count, to.axis);
  }

  /// For a Squeeze, an Unsqueeze or a Flatten: each size is fixed, or is one of the input's.
  Value* traced_result_sizes() const {
    const Place& from = *flow_.place_of(node_.input(0));
    const size_t rank = input_dims().size();
    Value* sizes =
        build_.add("Div", {build_.add("Shape", {node_.input(0)}), factors(rank, from.axis)});
    sizes = build_.add("Mul", {sizes, build_.ints(one_hot(rank, from.axis, flow_.traced, 1))});
    Values pieces;
    for (const Dim& size : result_dims()) {
      const int64_t axis = std::ranges::find(input_dims(), size) - input_dims().begin();
      pieces.push_back(size.is_constant() || std::cmp_equal(axis, rank)
                           ? build_.ints({fixed(size)})
                           : build_.add("Gather", {sizes, build_.ints({axis})}));
    }
    return build_.add("Concat", pieces, {{"axis", int64_t{0}}});
  }

  void adapt_expand(const Place& from, const Place& to) {
    const Dims& list = *fact_of(node_.input(1)).dims;
    const int64_t count = fixed(list.at(0));
    const int64_t position = static_cast<int64_t>(to.axis) + count - std::ssize(result_dims());
    if (position < 0 || result_dims()[to.axis] == 1) return;
    node_.set_input(1, with_element(node_.input(1), count, position, 1));
    if (from.outer == to.outer) return;
    const Ints repeats = one_hot(input_dims().size(), from.axis, fixed(to.outer), 1);
    node_.set_input(0, build_.add("Tile", {node_.input(0), build_.ints(repeats)}));
  }

  void stack_vectors() {
    const std::vector<Use> uses = node_.output()->uses();
    Value* rows = build_.ints({-1, fixed(input_dims().front())});
    node_.set_input(0, build_.add("Reshape", {node_.input(0), rows}));
    node_.output()->declared = {};
    Value* flat = build_.add("Reshape", {node_.output(), build_.ints({-1})});
    for (const Use& use : uses) use.node->set_input(use.index, flat);
  }

  void adapt_resize(const Place& place) {
    const Fact& sizes = fact_of(node_.input(3));
    if (!sizes.has_rank() || sizes.dims == Dims{0}) return;
    Ints all(result_dims().size());
    std::iota(all.begin(), all.end(), 0);
    const Ints axes =
        shape::normalize_axes(node_.get<Ints>("axes", all), std::ssize(all)).value_or(all);
    const auto found = std::ranges::find(axes, static_cast<int64_t>(place.axis));
    if (found == axes.end()) return;
    node_.set_input(3, scaled(node_.input(3), axes.size(), found - axes.begin()));
  }

  void adapt_split(const Place& place) {
    const auto axis =
        shape::normalize_axis(node_.get<int64_t>("axis", 0), std::ssize(input_dims()));
    if (axis != place.axis) return;
    Ints sizes;
    for (const Value* part : node_.outputs()) {
      if (part == nullptr) fail(node_, "one of its outputs is omitted");
      sizes.push_back(fixed(fact_of(part).dims->at(place.axis)) / flow_.traced);
    }
    const bool is_equal = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
    if (node_.opset < 13 && !is_equal) fail(node_, "before opset 13 its sizes can't be dynamic");
    erase_attribute(node_.attributes, "split");
    erase_attribute(node_.attributes, "num_outputs");
    if (node_.opset >= 13) node_.set_input(1, build_.add("Mul", {build_.ints(sizes), batch_}));
  }

  void adapt_slice(const Place& place) {
    const auto cuts = shape::sliced_axes(node_).value_or(std::vector<shape::SlicedAxis>());
    const auto cut = std::ranges::find(cuts, place.axis, &shape::SlicedAxis::axis);
    if (cut == cuts.end()) return;
    const size_t position = cut - cuts.begin();
    const bool takes_all = result_dims()[place.axis] == input_dims()[place.axis];
    const int64_t start = takes_all ? 0 : fixed(*cut->start);
    const int64_t end =
        takes_all ? std::numeric_limits<int64_t>::max() : start + fixed(result_dims()[place.axis]);
    for (const auto& [name, bound] : {std::pair("starts", start), std::pair("ends", end)}) {
      Value* given = shape::parameter_input(node_, name);
      if (given == nullptr && takes_all) {
        Ints bounds = node_.get<Ints>(name);
        bounds[position] = bound;
        set_attribute(node_.attributes, name, bounds);
        continue;
      }
      if (fact_of(given).type != DataType::Int64) fail(node_, "its bounds can't be made dynamic");
      Value* bounds = with_element(given, cuts.size(), position, bound);
      node_.set_input(std::string_view(name) == "starts" ? 1 : 2,
                      takes_all ? bounds : scaled(bounds, cuts.size(), position));
    }
  }

  /// Adds to each index the position at which its own sample begins.
  void move_indices(const Place& place) {
    const Place* known = flow_.place_of(data_);
    const size_t data_axis = known != nullptr ? known->axis : 0;
    const int64_t stride = fixed(fact_of(data_).dims->at(data_axis)) / flow_.traced;
    const Dims& dims = *fact_of(indices_).dims;
    const int64_t size = fixed(dims[place.axis]) / flow_.traced;

    Value* count = build_.add("Gather", {batch_, build_.scalar(0)});
    Value* samples = build_.add(
        "Range",
        {build_.scalar(0), build_.add("Mul", {count, build_.scalar(size)}), build_.scalar(1)});
    samples = build_.add("Div", {samples, build_.scalar(size / fixed(place.outer))});
    if (place.outer != 1) samples = build_.add("Mod", {samples, count});
    samples =
        build_.add("Reshape", {samples, build_.ints(one_hot(dims.size(), place.axis, -1, 1))});

    // Negative indices count from the end, which moves.
    Value* indices =
        build_.add("Cast", {node_.input(1)}, {{"to", static_cast<int64_t>(DataType::Int64)}});
    Value* zero = build_.scalar(0);
    Value* wraps = build_.add("Cast", {build_.add("Less", {indices, zero})},
                              {{"to", static_cast<int64_t>(DataType::Int64)}});
    Value* strides =
        node_.is("Gather")
            ? build_.scalar(stride)
            : build_.ints(one_hot(fixed(dims.back()),
                                  data_axis - node_.get<int64_t>("batch_dims", 0), stride, 0));
    Value* offsets = build_.add("Mul", {build_.add("Add", {samples, wraps}), strides});
    node_.set_input(1, build_.add("Add", {indices, offsets}));
  }

  Node& node_;
  const BatchFlow& flow_;
  Value* batch_;
  Operands build_;
  /// The first two operands before any was copied.
  const Value* data_ = node_.input(0);
  const Value* indices_ = node_.input(1);
};

void run_passes(Model& model, const Strings& names) {
  Catalog catalog;
  catalog.select(names, {});
  simplify(model, catalog);
}

/// The first input that can hold a batch of vectors, or else one of numbers.
Batch static_batch(const Graph& graph) {
  for (const size_t least_rank : {2, 1}) {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      const Value& input = *graph.inputs()[index];
      const auto& shape = input.declared.shape;
      if (input.data || input.declared.kind != TypeKind::Tensor || !shape ||
          shape->size() < least_rank || shape->front().size.value_or(0) < 1) {
        continue;
      }
      return {*shape->front().size, {{index, 0}}};
    }
  }
  fail("no input declares a first axis that could be the batch");
}

Axis unused_batch_name(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) {
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      names.insert(axis.name);
    }
  }
  std::string name = "batch";
  while (names.contains(name)) name += '_';
  return {.name = name};
}

void declare_axis(Type& type, size_t axis, const Axis& dynamic) {
  if (!type.shape || axis >= type.shape->size() || !(*type.shape)[axis].is_static()) return;
  (*type.shape)[axis] = dynamic;
  type.extras.clear();
}

/// Frees the batch axis of every type that is stored.
void declare_batch(Graph& main, const BatchFlow& flow, const Axis& batch) {
  const auto declare = [&](Type& type, const Value* value) {
    const Place* place = flow.place_of(value);
    if (place == nullptr) return;
    const bool is_whole_axis = fact_of(value).dims->at(place->axis) == flow.traced;
    declare_axis(type, place->axis, is_whole_axis ? batch : Axis());
  };
  for_each_graph(main, [&](Graph& graph) {
    for (Value* input : graph.inputs()) declare(input->declared, input);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      declare(graph.ports()[index].type, graph.outputs()[index]);
    }
    for (const Node* node : graph.nodes()) {
      for (Value* output : node->outputs()) {
        if (output != nullptr) declare(output->declared, output);
      }
    }
  });
}

}  // namespace

FreedModel free_batch(const Model& model, const std::optional<Batch>& batch) {
  FreedModel freed = {clone(model), batch ? *batch : static_batch(*model.graph)};
  Graph& graph = *freed.model.graph;
  const auto axis_of = [](const Graph& owner, std::pair<size_t, size_t> where) -> Axis& {
    return owner.inputs()[where.first]->declared.shape->at(where.second);
  };
  for (const auto& where : freed.batch.axes) axis_of(graph, where) = {freed.batch.traced};
  run_passes(freed.model, {"remove_dead_code", "fold_shapes", "inline_if", "inline_functions"});
  graph.ports() = model.graph->ports();
  for (const auto& where : freed.batch.axes) axis_of(graph, where) = axis_of(*model.graph, where);

  const BatchFlow flow = follow_batch(graph, freed.batch, !batch);
  const auto [first_input, first_axis] = *freed.batch.axes.begin();
  declare_batch(graph, flow,
                batch ? axis_of(graph, {first_input, first_axis}) : unused_batch_name(graph));
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    if (const Place* place = flow.place_of(graph.inputs()[index])) {
      freed.batch.axes[index] = place->axis;
    }
  }

  const Operands build(graph.sink());
  Value* size = build.add("Gather", {build.add("Shape", {graph.inputs()[first_input]}),
                                     build.ints({static_cast<int64_t>(first_axis)})});
  // Backwards, so that each node still finds the operands that the flow knows.
  for (const auto& [node, route] : flow.routes | std::views::reverse) {
    NodeEditor editor(*node, flow, size);
    for (const Copy& copy : route.copies) {
      NodeEditor(*copy.node, flow, size).copy_operand(copy);
      if (!copy.node->is_sink()) continue;
      declare_axis(copy.node->graph().ports()[copy.operand].type, copy.place.axis, {});
    }
    editor.adapt(route);
  }
  run_passes(freed.model, {"remove_dead_code"});
  return freed;
}

}  // namespace onnx_rewrite::passes
