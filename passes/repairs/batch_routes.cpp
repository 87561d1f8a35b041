#include "passes/repairs/batch_routes.h"

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "ops/convert.h"
#include "passes/repairs/batch_lanes.h"
#include "passes/reshaping.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

const Dims& dims_of(const Value* value) {
  return *fact_of(value).dims;
}

[[noreturn]] void samples_interact(const Node& node, size_t operand, const Place& place) {
  fail(node, "it works across axis {} of input {}, where the samples lie", place.axis, operand);
}

/// The places in `to` at the position in memory that `place` has in `from`. A batch of 1 between
/// two axes may belong to either, or to any axis of size 1 there.
std::vector<Place> places_after_reshaping(const Value* from, const Place& place, const Value* to,
                                          int64_t traced) {
  const Dim before = elements_before(dims_of(from), place);
  std::vector<Place> places;
  Dim passed = 1;
  for (size_t axis = 0; axis < dims_of(to).size() && passed != 0; ++axis) {
    const auto outer = exact_quotient(before, passed);
    if (outer && inner_size(to, {axis, *outer}, traced)) places.push_back({axis, *outer});
    passed = passed * dims_of(to)[axis];
  }
  std::ranges::stable_sort(places, {}, [&](const Place& candidate) {
    if (dims_of(to)[candidate.axis] == traced) return 0;
    return candidate.outer == 1 ? 1 : 2;
  });
  return places;
}

bool holds_equal_samples(const Tensor& tensor, const Place& place, int64_t traced) {
  const auto outer = place.outer.constant();
  if (!outer || bits_of(tensor.type()) < 8 || tensor.count() == 0) return false;
  const Tensor loaded = tensor.load();
  const int64_t groups = element_count(std::span(tensor.sizes()).first(place.axis)) * *outer;
  const size_t sample = loaded.byte_size() / groups / traced;
  for (int64_t group = 0; group < groups; ++group) {
    const auto bytes = loaded.bytes().subspan(group * traced * sample, traced * sample);
    if (!std::equal(bytes.begin() + sample, bytes.end(), bytes.begin())) return false;
  }
  return true;
}

/// Walks back to the constants and the axes of size 1 that the value was repeated from.
bool is_same_for_each_sample(const Value* start, const Place& start_place, int64_t traced) {
  std::vector<std::pair<const Value*, Place>> pending = {{start, start_place}};
  std::set<std::pair<const Value*, size_t>> seen;
  while (!pending.empty()) {
    const auto [value, place] = pending.back();
    pending.pop_back();
    if (dims_of(value)[place.axis] == 1 || !seen.emplace(value, place.axis).second) continue;
    if (!inner_size(value, place, traced)) return false;
    if (const auto& known = fact_of(value).value) {
      if (!holds_equal_samples(*known, place, traced)) return false;
      continue;
    }
    const Node* node = value->producer();
    if (node == nullptr || is_recurrent(*node)) return false;
    if (node->is("ConstantOfShape")) continue;
    if (node->is("Tile") && fact_of(node->input(0)).has_rank()) {
      const Dim& period = dims_of(node->input(0)).at(place.axis);
      if (period != 0 && exact_quotient(*inner_size(value, place, traced), period)) continue;
    }
    if (is_reshaping(node) && fact_of(node->input(0)).has_rank()) {
      const auto places = places_after_reshaping(value, place, node->input(0), traced);
      if (places.empty()) return false;
      pending.emplace_back(node->input(0), places.front());
      continue;
    }
    const auto lanes = lanes_of(*node);
    bool is_lane = node->is("Expand");
    for (size_t operand = 0; lanes && operand < lanes->operands.size(); ++operand) {
      const std::vector<int>& axes = lanes->operands[operand];
      const auto found = std::ranges::find(axes, static_cast<int>(place.axis));
      if (found == axes.end()) continue;
      is_lane = true;
      const auto axis = static_cast<size_t>(found - axes.begin());
      pending.emplace_back(node->input(operand), Place{axis, place.outer});
    }
    if (!lanes || !is_lane) return false;
  }
  return true;
}

/// Whether at most one Transpose does it.
bool can_move(const Value* value, const Place& from, const Dims& sizes, const Place& to) {
  const Dim before = elements_before(dims_of(value), from);
  const Dim after = elements_before(sizes, to);
  if (before == after) return true;
  if (before == 0 || after == 0) return false;
  const Dim& last = exact_quotient(before, after) ? before : after;
  return std::ranges::count(sizes, false, &Dim::is_constant) <= 1 && exact_quotient(last, before) &&
         exact_quotient(last, after) && exact_quotient(product(sizes), last);
}

/// To an axis of size 1, or else to the front of any axis.
void add_moving_routes(const Node& node, const Place& from, std::vector<Route>& routes) {
  const Dims& sizes = dims_of(node.output());
  for (const bool is_unit : {true, false}) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Place to = {axis};
      if ((sizes[axis] == 1) == is_unit && can_move(node.input(0), from, sizes, to) &&
          elements_before(sizes, to) != elements_before(dims_of(node.input(0)), from)) {
        routes.push_back({.results = {{node.output(), to}}, .moves = {{0, sizes, to}}});
      }
    }
  }
}

std::vector<Route> through_reshaping(const Node& node, const BatchFlow& flow) {
  const Place* place = flow.place_of(node.input(0));
  if (place == nullptr || flow.place_of(node.input(1)) != nullptr) {
    fail(node, "its sizes depend on the samples");
  }
  if (!fact_of(node.output()).has_rank()) fail(node, "the rank of its result is unknown");
  std::vector<Route> routes;
  for (const Place& next :
       places_after_reshaping(node.input(0), *place, node.output(), flow.traced)) {
    routes.push_back({{{node.output(), next}}});
  }
  if (flow.may_move) add_moving_routes(node, *place, routes);
  if (routes.empty()) {
    fail(node, "it turns {} into {}, where no axis holds the samples",
         describe(fact_of(node.input(0))), describe(fact_of(node.output())));
  }
  return routes;
}

/// Concat, Split and Slice may work along the batch's axis, on whole batches.
std::optional<Route> along_whole_batches(const Node& node, const BatchFlow& flow) {
  const Place* place = flow.place_of(node.input(0));
  if (place == nullptr) return std::nullopt;
  const auto inner = inner_size(node.input(0), *place, flow.traced);
  if (!inner || *inner == 0) return std::nullopt;
  const auto batches = [&](const Dim& size) { return exact_quotient(size, *inner * flow.traced); };

  for (size_t operand = 1; operand < node.inputs().size(); ++operand) {
    const Place* other = flow.place_of(node.input(operand));
    if ((other != nullptr) != node.is("Concat")) return std::nullopt;
    if (other != nullptr && (other->axis != place->axis ||
                             inner_size(node.input(operand), *other, flow.traced) != inner)) {
      return std::nullopt;
    }
  }
  if (node.is("Slice")) {
    const auto cuts = shape::sliced_axes(node);
    if (!cuts) return std::nullopt;
    for (const shape::SlicedAxis& cut : *cuts) {
      if (cut.axis != place->axis) continue;
      if (cut.step != 1 || !cut.start || !batches(*cut.start)) return std::nullopt;
    }
  }
  Route route;
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const auto outer = batches(dims_of(output)[place->axis]);
    if (!outer || *outer == 0) return std::nullopt;
    route.results.emplace_back(output, Place{place->axis, *outer});
  }
  return route;
}

/// Whether the node's constant indices pick the same positions for each sample, from its own data.
bool addresses_own_samples(const Node& node, const Place& data, const Place& place,
                           int64_t traced) {
  const std::optional<Tensor>& tensor = fact_of(node.input(1)).value;
  if (!tensor || tensor->count() == 0 || place.outer != 1) return false;
  if (tensor->sizes()[place.axis] % traced != 0) return false;
  const int64_t stride = dims_of(node.input(0))[data.axis].offset() / traced;
  const int64_t run = element_count(std::span(tensor->sizes()).subspan(place.axis)) / traced;
  const int64_t coordinate = static_cast<int64_t>(data.axis) - node.get<int64_t>("batch_dims", 0);
  const Ints indices = ops::to_ints(*tensor);
  for (int64_t position = 0; position < std::ssize(indices); ++position) {
    const int64_t sample = position / run % traced;
    const int64_t first = indices[position - sample * run];
    const bool is_batch = node.is("Gather") || position % tensor->sizes().back() == coordinate;
    if (is_batch && (first < 0 || first >= stride)) return false;
    if (indices[position] != first + (is_batch ? sample * stride : 0)) return false;
  }
  return true;
}

/// At a traced batch of 1, whatever an index finds on the batch's axis is its own sample's. So the
/// indices only need to move on to where that sample now lies.
std::vector<Route> through_lookup(Node& node, const Lanes& lanes, const BatchFlow& flow) {
  const Place* data = flow.place_of(node.input(0));
  const Place* indices = flow.place_of(node.input(1));
  const Place* updates = flow.place_of(node.input(2));
  const bool is_scatter = node.is("ScatterND");
  const size_t tuple_axes = dims_of(node.input(1)).size() - (node.is("Gather") ? 0 : 1);
  if (flow.traced != 1 && (data == nullptr || (is_scatter && updates == nullptr))) return {};
  if (node.opset < 11 || (data != nullptr && data->outer != 1)) return {};

  // Indices that are the same for all samples are copied, along an axis that fits.
  std::vector<Place> places;
  if (indices != nullptr || updates != nullptr) {
    places = {indices != nullptr ? *indices : *updates};
  } else if (!node.is("Gather") || dims_of(node.input(0))[data->axis] != 1) {
    for (size_t axis = 0; axis < tuple_axes; ++axis) places.push_back({axis});
  }
  std::vector<Route> routes;
  for (const Place& place : places) {
    const Place target = data != nullptr ? *data : Place{};
    if (place.axis >= tuple_axes || (updates != nullptr && *updates != place)) continue;
    if (std::cmp_less(place.axis, node.get<int64_t>("batch_dims", 0))) continue;
    if (!dims_of(node.input(0))[target.axis].is_constant() ||
        !dims_of(node.input(1))[place.axis].is_constant() || !place.outer.is_constant()) {
      continue;
    }
    if (flow.traced != 1 && !addresses_own_samples(node, target, place, flow.traced)) continue;
    Route& route = routes.emplace_back(Route{.indices = place});
    if (data == nullptr) route.copies.push_back({&node, 0, target});
    if (indices == nullptr) route.copies.push_back({&node, 1, place});
    if (is_scatter && updates == nullptr) route.copies.push_back({&node, 2, place});
    const auto lane = static_cast<size_t>(is_scatter ? 0 : lanes.operands[1][place.axis]);
    route.results = {{node.output(), is_scatter ? target : Place{lane, place.outer}}};
  }
  return routes;
}

/// Whether a Gather is the `x[0]` of a loop over the samples, traced at a batch of 1. Such a loop
/// stacks its results again before they meet a whole batch or leave the graph.
bool is_loop_over_samples(const Node& gather, const Place& place) {
  const Dims& batch = dims_of(gather.input(0));
  if (batch[place.axis] != 1 || !dims_of(gather.input(1)).empty()) return false;
  std::vector<const Value*> pending = {gather.output()};
  std::set<const Node*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      if (use.node->is_sink()) return false;
      if (use.node->is("Shape") || !seen.insert(use.node).second) continue;
      for (const Value* result : use.node->outputs()) {
        if (result == nullptr) continue;
        if (!fact_of(result).has_rank()) return false;
        if (dims_of(result).size() < batch.size()) {
          pending.push_back(result);
        } else if (!is_reshaping(use.node)) {
          return false;
        }
      }
    }
  }
  return true;
}

std::vector<Route> across_mixed_axis(Node& node, const Lanes& lanes, size_t operand,
                                     const BatchFlow& flow) {
  std::vector<Route> routes;
  const Place* data = flow.place_of(node.input(0));
  const bool data_is_mixed = data != nullptr && operand == 0;
  if (node.is("Concat") || node.is("Split") || node.is("Slice")) {
    if (const auto route = data_is_mixed ? along_whole_batches(node, flow) : std::nullopt) {
      routes = {*route};
    }
  } else if (node.is("MatMul")) {
    // A vector is what `squeeze()` leaves of a batch of 1. The samples become a matrix's rows.
    const bool is_vector = data_is_mixed && dims_of(node.input(0)).size() == 1 && data->outer == 1;
    if (is_vector && flow.traced == 1 && flow.place_of(node.input(1)) == nullptr &&
        dims_of(node.input(1)).size() == 2) {
      routes = {{{{node.output(), Place()}}}};
    }
  } else if (node.is("Gather") && data_is_mixed && flow.place_of(node.input(1)) == nullptr &&
             is_loop_over_samples(node, *data)) {
    for (const Place& next : places_after_reshaping(node.input(0), *data, node.output(), 1)) {
      routes.push_back({.results = {{node.output(), next}}, .drops_batch_axis = true});
    }
  } else if (node.is("Gather") || node.is("GatherND")) {
    if (data_is_mixed) routes = through_lookup(node, lanes, flow);
  } else if (node.is("ScatterND") && (data_is_mixed || data == nullptr)) {
    routes = through_lookup(node, lanes, flow);
  }
  if (routes.empty()) samples_interact(node, operand, *flow.place_of(node.input(operand)));
  return routes;
}

/// The batch goes to the result's `place`, and each operand on that lane must bring it along.
Route along_lane(Node& node, const Lanes& lanes, const Place& place, const Dim& size,
                 const BatchFlow& flow) {
  Route route;
  for (size_t operand = 0; operand < lanes.operands.size(); ++operand) {
    const std::vector<int>& axes = lanes.operands[operand];
    const auto found = std::ranges::find(axes, static_cast<int>(place.axis));
    if (found == axes.end()) continue;
    const Place own = {static_cast<size_t>(found - axes.begin()), place.outer};
    const Dim& own_size = dims_of(node.input(operand))[own.axis];
    if (flow.place_of(node.input(operand)) != nullptr) {
      if (provably_different(own_size, size)) samples_interact(node, operand, own);
    } else if (own_size != 1 || (size == 1 && !lanes.broadcasts)) {
      if (own_size != size) fail(node, "input {} does not line up with the samples", operand);
      route.copies.push_back(copy_for_each_sample(node, operand, own, flow.traced));
      route.copies.back().broadcasts = lanes.broadcasts && size == flow.traced;
    }
  }
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    // The states lack the sequence axis in front.
    const bool is_state = is_recurrent(node) && output->index() > 0 && place.axis > 0;
    Place own = {is_state ? place.axis - 1 : place.axis, place.outer};
    if (own.axis >= dims_of(output).size()) fail(node, "its results differ in rank");
    const Dim& own_size = dims_of(output)[own.axis];
    if (node.is("Tile") || (node.is("Expand") && size == 1)) {
      // Repeating the axis puts whole batches one after another.
      const auto repeats = size != 0 ? exact_quotient(own_size, size) : std::nullopt;
      if (!repeats) fail(node, "its repeats are unknown");
      own.outer = own.outer * *repeats;
    } else if (provably_different(own_size, size) || (size == 1 && own_size != 1)) {
      fail(node, "it stretches the axis where the samples lie to {}", describe(own_size));
    }
    route.results.emplace_back(output, own);
  }
  return route;
}

/// The operands of a broadcasting node hold the batch at different places; any of those may win.
std::vector<Route> aligning_operands(Node& node, const BatchFlow& flow) {
  const Dims& result = dims_of(node.output());
  const auto padded = [&](const Value* value) {
    Dims sizes = dims_of(value);
    sizes.insert(sizes.begin(), result.size() - sizes.size(), 1);
    return sizes;
  };
  std::vector<Route> routes;
  for (const Value* leader : node.inputs()) {
    if (flow.place_of(leader) == nullptr) continue;
    Place place = *flow.place_of(leader);
    place.axis += result.size() - dims_of(leader).size();
    Route route = {{{node.output(), place}}};
    bool fits = true;
    for (size_t operand = 0; fits && operand < node.inputs().size(); ++operand) {
      const Value* value = node.input(operand);
      if (value == nullptr) continue;
      const Dims sizes = padded(value);
      const Place* own = flow.place_of(value);
      fits = own == nullptr
                 ? sizes[place.axis] == 1
                 : sizes[place.axis] == result[place.axis] && can_move(value, *own, sizes, place);
      if (own != nullptr && value != leader) route.moves.push_back({operand, sizes, place});
    }
    if (fits) routes.push_back(std::move(route));
  }
  std::ranges::stable_sort(routes, {},
                           [](const Route& route) { return route.results[0].second.axis; });
  return routes;
}

}  // namespace

Dim elements_before(const Dims& sizes, const Place& place) {
  return product(std::span(sizes).first(place.axis)) * place.outer;
}

std::optional<Dim> inner_size(const Value* value, const Place& place, int64_t traced) {
  if (place.outer == 0) return std::nullopt;
  return exact_quotient(dims_of(value)[place.axis], place.outer * traced);
}

Copy copy_for_each_sample(Node& node, size_t operand, const Place& place, int64_t traced) {
  const Fact& fact = fact_of(node.input(operand));
  const bool fits = fact.has_rank() && place.axis < fact.dims->size() &&
                    inner_size(node.input(operand), place, traced);
  if (!fits || (traced > 1 && !is_same_for_each_sample(node.input(operand), place, traced))) {
    const Node* owner = node.is_sink() ? node.graph().owner() : &node;
    if (owner == nullptr) fail("output {} differs between the {} samples", operand, traced);
    fail(*owner, "input {} may differ between the {} samples, and has no value for others", operand,
         traced);
  }
  return {&node, operand, place};
}

std::vector<Route> routes_through(Node& node, const BatchFlow& flow) {
  if (node.is("Shape") || node.is("Size")) return {Route()};
  if (node.is("CastLike") && flow.place_of(node.input(0)) == nullptr) return {Route()};
  if (is_reshaping(&node)) return through_reshaping(node, flow);
  const std::optional<Lanes> lanes = lanes_of(node);
  if (!lanes) fail(node, "it is not known to keep the samples apart");

  std::optional<Place> common;
  Dim size;
  for (size_t operand = 0; operand < (node.is("CastLike") ? 1 : node.inputs().size()); ++operand) {
    const Place* place = flow.place_of(node.input(operand));
    if (place == nullptr) continue;
    const bool is_listed = operand < lanes->operands.size() && !lanes->operands[operand].empty();
    const int lane = is_listed ? lanes->operands[operand][place->axis] : kMixed;
    if (lane == kMixed) return across_mixed_axis(node, *lanes, operand, flow);
    const Place next = {static_cast<size_t>(lane), place->outer};
    if (common && *common != next) {
      std::vector<Route> routes;
      if (flow.may_move && is_broadcasting(node)) routes = aligning_operands(node, flow);
      if (routes.empty()) fail(node, "it pairs each sample with the others");
      return routes;
    }
    if (!common) size = dims_of(node.input(operand))[place->axis];
    common = next;
  }
  return {along_lane(node, *lanes, *common, size, flow)};
}

}  // namespace onnx_rewrite::passes
