// Takes the batch through one node, and lists the positions that it may have in the results.
// Reshapes go by the batch's offset in memory, and other operators by their axis mapping. On a
// mixed axis only a few idioms pass: whole batches that are joined or cut, and look-ups by sample.

#include "passes/axes/propagation.h"

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "ops/convert.h"
#include "passes/axes/axis_mapping.h"
#include "passes/common/reshaping.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

const Dims& dims_of(const Value* value) {
  return *fact_of(value).dims;
}

[[noreturn]] void samples_interact(const Node& node, size_t operand,
                                   const BatchPosition& batch_at) {
  fail(node, "it works across axis {} of input {}, where the samples lie", batch_at.axis, operand);
}

/// The batch positions in `to` at the offset in memory that `batch_at` has in `from`. A batch of 1
/// between two axes may belong to either, or to any axis of size 1 there.
std::vector<BatchPosition> positions_after_reshaping(const Value* from,
                                                     const BatchPosition& batch_at, const Value* to,
                                                     int64_t traced) {
  const Dim before = elements_before(dims_of(from), batch_at);
  std::vector<BatchPosition> positions;
  Dim passed = 1;
  for (size_t axis = 0; axis < dims_of(to).size() && passed != 0; ++axis) {
    const auto outer = exact_quotient(before, passed);
    if (outer && inner_size(to, {axis, *outer}, traced)) positions.push_back({axis, *outer});
    passed = passed * dims_of(to)[axis];
  }
  std::ranges::stable_sort(positions, {}, [&](const BatchPosition& candidate) {
    if (dims_of(to)[candidate.axis] == traced) return 0;
    return candidate.outer == 1 ? 1 : 2;
  });
  return positions;
}

bool holds_equal_samples(const Tensor& tensor, const BatchPosition& batch_at, int64_t traced) {
  const auto outer = batch_at.outer.constant();
  if (!outer || bits_of(tensor.type()) < 8 || tensor.count() == 0) return false;
  const Tensor loaded = tensor.load();
  const int64_t groups = element_count(std::span(tensor.sizes()).first(batch_at.axis)) * *outer;
  const size_t sample = loaded.byte_size() / groups / traced;
  for (int64_t group = 0; group < groups; ++group) {
    const auto bytes = loaded.bytes().subspan(group * traced * sample, traced * sample);
    if (!std::equal(bytes.begin() + sample, bytes.end(), bytes.begin())) return false;
  }
  return true;
}

/// Walks back to the constants and the axes of size 1 that the value was repeated from.
bool is_same_for_each_sample(const Value* start, const BatchPosition& start_position,
                             int64_t traced) {
  std::vector<std::pair<const Value*, BatchPosition>> pending = {{start, start_position}};
  std::set<std::pair<const Value*, size_t>> seen;
  while (!pending.empty()) {
    const auto [value, batch_at] = pending.back();
    pending.pop_back();
    if (dims_of(value)[batch_at.axis] == 1 || !seen.emplace(value, batch_at.axis).second) continue;
    if (!inner_size(value, batch_at, traced)) return false;
    if (const auto& known = fact_of(value).value) {
      if (!holds_equal_samples(*known, batch_at, traced)) return false;
      continue;
    }
    const Node* node = value->producer();
    if (node == nullptr || is_recurrent(*node)) return false;
    if (node->is("ConstantOfShape")) continue;
    if (node->is("Tile") && fact_of(node->input(0)).has_rank()) {
      const Dim& period = dims_of(node->input(0)).at(batch_at.axis);
      if (period != 0 && exact_quotient(*inner_size(value, batch_at, traced), period)) continue;
    }
    if (is_reshaping(node) && fact_of(node->input(0)).has_rank()) {
      const auto positions = positions_after_reshaping(value, batch_at, node->input(0), traced);
      if (positions.empty()) return false;
      pending.emplace_back(node->input(0), positions.front());
      continue;
    }
    const auto mapping = axis_mapping_of(*node);
    bool is_mapped = node->is("Expand");
    for (size_t operand = 0; mapping && operand < mapping->operands.size(); ++operand) {
      const std::vector<int>& axes = mapping->operands[operand];
      const auto found = std::ranges::find(axes, static_cast<int>(batch_at.axis));
      if (found == axes.end()) continue;
      is_mapped = true;
      const auto axis = static_cast<size_t>(found - axes.begin());
      pending.emplace_back(node->input(operand), BatchPosition{axis, batch_at.outer});
    }
    if (!mapping || !is_mapped) return false;
  }
  return true;
}

/// Whether at most one Transpose takes the batch from `from` to `to`.
bool can_move(const Value* value, const BatchPosition& from, const Dims& sizes,
              const BatchPosition& to) {
  const Dim before = elements_before(dims_of(value), from);
  const Dim after = elements_before(sizes, to);
  if (before == after) return true;
  if (before == 0 || after == 0) return false;
  const Dim& last = exact_quotient(before, after) ? before : after;
  return std::ranges::count(sizes, false, &Dim::is_constant) <= 1 && exact_quotient(last, before) &&
         exact_quotient(last, after) && exact_quotient(product(sizes), last);
}

/// Adds moves of the batch to an axis of size 1, or else to the front of any axis.
void add_moves(const Node& node, const BatchPosition& from,
               std::vector<Propagation>& propagations) {
  const Dims& sizes = dims_of(node.output());
  for (const bool is_unit : {true, false}) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const BatchPosition to = {axis};
      if ((sizes[axis] == 1) == is_unit && can_move(node.input(0), from, sizes, to) &&
          elements_before(sizes, to) != elements_before(dims_of(node.input(0)), from)) {
        propagations.push_back({.results = {{node.output(), to}}, .moves = {{0, sizes, to}}});
      }
    }
  }
}

std::vector<Propagation> through_reshaping(const Node& node, const BatchFlow& flow) {
  const BatchPosition* batch_at = flow.position_of(node.input(0));
  if (batch_at == nullptr || flow.position_of(node.input(1)) != nullptr) {
    fail(node, "its sizes depend on the samples");
  }
  if (!fact_of(node.output()).has_rank()) fail(node, "the rank of its result is unknown");
  std::vector<Propagation> propagations;
  for (const BatchPosition& next :
       positions_after_reshaping(node.input(0), *batch_at, node.output(), flow.traced)) {
    propagations.push_back({{{node.output(), next}}});
  }
  if (flow.may_move) add_moves(node, *batch_at, propagations);
  if (propagations.empty()) {
    fail(node, "it turns {} into {}, where no axis holds the samples",
         describe(fact_of(node.input(0))), describe(fact_of(node.output())));
  }
  return propagations;
}

/// Concat, Split and Slice may work along the batch's axis, on whole batches.
std::optional<Propagation> along_whole_batches(const Node& node, const BatchFlow& flow) {
  const BatchPosition* batch_at = flow.position_of(node.input(0));
  if (batch_at == nullptr) return std::nullopt;
  const auto inner = inner_size(node.input(0), *batch_at, flow.traced);
  if (!inner || *inner == 0) return std::nullopt;
  const auto batches = [&](const Dim& size) { return exact_quotient(size, *inner * flow.traced); };

  for (size_t operand = 1; operand < node.inputs().size(); ++operand) {
    const BatchPosition* other = flow.position_of(node.input(operand));
    if ((other != nullptr) != node.is("Concat")) return std::nullopt;
    if (other != nullptr && (other->axis != batch_at->axis ||
                             inner_size(node.input(operand), *other, flow.traced) != inner)) {
      return std::nullopt;
    }
  }
  if (node.is("Slice")) {
    const auto cuts = shape::sliced_axes(node);
    if (!cuts) return std::nullopt;
    for (const shape::SlicedAxis& cut : *cuts) {
      if (cut.axis != batch_at->axis) continue;
      if (cut.step != 1 || !cut.start || !batches(*cut.start)) return std::nullopt;
    }
  }
  Propagation propagation;
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const auto outer = batches(dims_of(output)[batch_at->axis]);
    if (!outer || *outer == 0) return std::nullopt;
    propagation.results.emplace_back(output, BatchPosition{batch_at->axis, *outer});
  }
  return propagation;
}

/// Whether the node's constant indices pick the same positions for each sample, from its own data.
bool addresses_own_samples(const Node& node, const BatchPosition& data,
                           const BatchPosition& batch_at, int64_t traced) {
  const std::optional<Tensor>& tensor = fact_of(node.input(1)).value;
  if (!tensor || tensor->count() == 0 || batch_at.outer != 1) return false;
  if (tensor->sizes()[batch_at.axis] % traced != 0) return false;
  const int64_t stride = dims_of(node.input(0))[data.axis].offset() / traced;
  const int64_t run = element_count(std::span(tensor->sizes()).subspan(batch_at.axis)) / traced;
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
std::vector<Propagation> through_lookup(Node& node, const AxisMapping& mapping,
                                        const BatchFlow& flow) {
  const BatchPosition* data = flow.position_of(node.input(0));
  const BatchPosition* indices = flow.position_of(node.input(1));
  const BatchPosition* updates = flow.position_of(node.input(2));
  const bool is_scatter = node.is("ScatterND");
  const size_t tuple_axes = dims_of(node.input(1)).size() - (node.is("Gather") ? 0 : 1);
  if (flow.traced != 1 && (data == nullptr || (is_scatter && updates == nullptr))) return {};
  if (node.opset < 11 || (data != nullptr && data->outer != 1)) return {};

  // Indices that are the same for all samples are copied, along an axis that fits.
  std::vector<BatchPosition> positions;
  if (indices != nullptr || updates != nullptr) {
    positions = {indices != nullptr ? *indices : *updates};
  } else if (!node.is("Gather") || dims_of(node.input(0))[data->axis] != 1) {
    for (size_t axis = 0; axis < tuple_axes; ++axis) positions.push_back({axis});
  }
  std::vector<Propagation> propagations;
  for (const BatchPosition& batch_at : positions) {
    const BatchPosition target = data != nullptr ? *data : BatchPosition{};
    if (batch_at.axis >= tuple_axes || (updates != nullptr && *updates != batch_at)) continue;
    if (std::cmp_less(batch_at.axis, node.get<int64_t>("batch_dims", 0))) continue;
    if (!dims_of(node.input(0))[target.axis].is_constant() ||
        !dims_of(node.input(1))[batch_at.axis].is_constant() || !batch_at.outer.is_constant()) {
      continue;
    }
    if (flow.traced != 1 && !addresses_own_samples(node, target, batch_at, flow.traced)) continue;
    Propagation& propagation = propagations.emplace_back(Propagation{.indices = batch_at});
    if (data == nullptr) propagation.copies.push_back({&node, 0, target});
    if (indices == nullptr) propagation.copies.push_back({&node, 1, batch_at});
    if (is_scatter && updates == nullptr) propagation.copies.push_back({&node, 2, batch_at});
    const auto result_axis =
        static_cast<size_t>(is_scatter ? 0 : mapping.operands[1][batch_at.axis]);
    propagation.results = {
        {node.output(), is_scatter ? target : BatchPosition{result_axis, batch_at.outer}}};
  }
  return propagations;
}

/// Whether a Gather is the `x[0]` of a loop over the samples, traced at a batch of 1. Such a loop
/// stacks its results again before they meet a whole batch or leave the graph.
bool is_loop_over_samples(const Node& gather, const BatchPosition& batch_at) {
  const Dims& batch = dims_of(gather.input(0));
  if (batch[batch_at.axis] != 1 || !dims_of(gather.input(1)).empty()) return false;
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

std::vector<Propagation> across_mixed_axis(Node& node, const AxisMapping& mapping, size_t operand,
                                           const BatchFlow& flow) {
  std::vector<Propagation> propagations;
  const BatchPosition* data = flow.position_of(node.input(0));
  const bool data_is_mixed = data != nullptr && operand == 0;
  if (node.is("Concat") || node.is("Split") || node.is("Slice")) {
    if (const auto propagation = data_is_mixed ? along_whole_batches(node, flow) : std::nullopt) {
      propagations = {*propagation};
    }
  } else if (node.is("MatMul")) {
    // A vector is what `squeeze()` leaves of a batch of 1. The samples become a matrix's rows.
    const bool is_vector = data_is_mixed && dims_of(node.input(0)).size() == 1 && data->outer == 1;
    if (is_vector && flow.traced == 1 && flow.position_of(node.input(1)) == nullptr &&
        dims_of(node.input(1)).size() == 2) {
      propagations = {{{{node.output(), BatchPosition()}}}};
    }
  } else if (node.is("Gather") && data_is_mixed && flow.position_of(node.input(1)) == nullptr &&
             is_loop_over_samples(node, *data)) {
    for (const BatchPosition& next :
         positions_after_reshaping(node.input(0), *data, node.output(), 1)) {
      propagations.push_back({.results = {{node.output(), next}}, .drops_batch_axis = true});
    }
  } else if (node.is("Gather") || node.is("GatherND")) {
    if (data_is_mixed) propagations = through_lookup(node, mapping, flow);
  } else if (node.is("ScatterND") && (data_is_mixed || data == nullptr)) {
    propagations = through_lookup(node, mapping, flow);
  }
  if (propagations.empty()) samples_interact(node, operand, *flow.position_of(node.input(operand)));
  return propagations;
}

/// The batch goes to the result's `batch_at`, and each operand mapped there must bring it along.
Propagation along_mapped_axis(Node& node, const AxisMapping& mapping, const BatchPosition& batch_at,
                              const Dim& size, const BatchFlow& flow) {
  Propagation propagation;
  for (size_t operand = 0; operand < mapping.operands.size(); ++operand) {
    const std::vector<int>& axes = mapping.operands[operand];
    const auto found = std::ranges::find(axes, static_cast<int>(batch_at.axis));
    if (found == axes.end()) continue;
    const BatchPosition own = {static_cast<size_t>(found - axes.begin()), batch_at.outer};
    const Dim& own_size = dims_of(node.input(operand))[own.axis];
    if (flow.position_of(node.input(operand)) != nullptr) {
      if (provably_different(own_size, size)) samples_interact(node, operand, own);
    } else if (own_size != 1 || (size == 1 && !mapping.broadcasts)) {
      if (own_size != size) fail(node, "input {} does not line up with the samples", operand);
      propagation.copies.push_back(copy_for_each_sample(node, operand, own, flow.traced));
      propagation.copies.back().broadcasts = mapping.broadcasts && size == flow.traced;
    }
  }
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    // The states lack the sequence axis in front.
    const bool is_state = is_recurrent(node) && output->index() > 0 && batch_at.axis > 0;
    BatchPosition own = {is_state ? batch_at.axis - 1 : batch_at.axis, batch_at.outer};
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
    propagation.results.emplace_back(output, own);
  }
  return propagation;
}

/// The operands of a broadcasting node hold the batch at different positions; any may win.
std::vector<Propagation> aligning_operands(Node& node, const BatchFlow& flow) {
  const Dims& result = dims_of(node.output());
  const auto padded = [&](const Value* value) {
    Dims sizes = dims_of(value);
    sizes.insert(sizes.begin(), result.size() - sizes.size(), 1);
    return sizes;
  };
  std::vector<Propagation> propagations;
  for (const Value* leader : node.inputs()) {
    if (flow.position_of(leader) == nullptr) continue;
    BatchPosition batch_at = *flow.position_of(leader);
    batch_at.axis += result.size() - dims_of(leader).size();
    Propagation propagation = {{{node.output(), batch_at}}};
    bool fits = true;
    for (size_t operand = 0; fits && operand < node.inputs().size(); ++operand) {
      const Value* value = node.input(operand);
      if (value == nullptr) continue;
      const Dims sizes = padded(value);
      const BatchPosition* own = flow.position_of(value);
      fits = own == nullptr ? sizes[batch_at.axis] == 1
                            : sizes[batch_at.axis] == result[batch_at.axis] &&
                                  can_move(value, *own, sizes, batch_at);
      if (own != nullptr && value != leader)
        propagation.moves.push_back({operand, sizes, batch_at});
    }
    if (fits) propagations.push_back(std::move(propagation));
  }
  std::ranges::stable_sort(propagations, {}, [](const Propagation& propagation) {
    return propagation.results[0].second.axis;
  });
  return propagations;
}

}  // namespace

Dim elements_before(const Dims& sizes, const BatchPosition& batch_at) {
  return product(std::span(sizes).first(batch_at.axis)) * batch_at.outer;
}

std::optional<Dim> inner_size(const Value* value, const BatchPosition& batch_at, int64_t traced) {
  if (batch_at.outer == 0) return std::nullopt;
  return exact_quotient(dims_of(value)[batch_at.axis], batch_at.outer * traced);
}

Copy copy_for_each_sample(Node& node, size_t operand, const BatchPosition& batch_at,
                          int64_t traced) {
  const Fact& fact = fact_of(node.input(operand));
  const bool fits = fact.has_rank() && batch_at.axis < fact.dims->size() &&
                    inner_size(node.input(operand), batch_at, traced);
  if (!fits || (traced > 1 && !is_same_for_each_sample(node.input(operand), batch_at, traced))) {
    const Node* owner = node.is_sink() ? node.graph().owner() : &node;
    if (owner == nullptr) fail("output {} differs between the {} samples", operand, traced);
    fail(*owner, "input {} may differ between the {} samples, and has no value for others", operand,
         traced);
  }
  return {&node, operand, batch_at};
}

std::vector<Propagation> propagations_through(Node& node, const BatchFlow& flow) {
  if (node.is("Shape") || node.is("Size")) return {Propagation()};
  if (node.is("CastLike") && flow.position_of(node.input(0)) == nullptr) return {Propagation()};
  if (is_reshaping(&node)) return through_reshaping(node, flow);
  const std::optional<AxisMapping> mapping = axis_mapping_of(node);
  if (!mapping) fail(node, "it is not known to keep the samples apart");

  std::optional<BatchPosition> common;
  Dim size;
  for (size_t operand = 0; operand < (node.is("CastLike") ? 1 : node.inputs().size()); ++operand) {
    const BatchPosition* batch_at = flow.position_of(node.input(operand));
    if (batch_at == nullptr) continue;
    const bool is_listed =
        operand < mapping->operands.size() && !mapping->operands[operand].empty();
    const int result_axis = is_listed ? mapping->operands[operand][batch_at->axis] : kMixed;
    if (result_axis == kMixed) return across_mixed_axis(node, *mapping, operand, flow);
    const BatchPosition next = {static_cast<size_t>(result_axis), batch_at->outer};
    if (common && *common != next) {
      std::vector<Propagation> propagations;
      if (flow.may_move && is_broadcasting(node)) propagations = aligning_operands(node, flow);
      if (propagations.empty()) fail(node, "it pairs each sample with the others");
      return propagations;
    }
    if (!common) size = dims_of(node.input(operand))[batch_at->axis];
    common = next;
  }
  return {along_mapped_axis(node, *mapping, *common, size, flow)};
}

}  // namespace onnx_rewrite::passes
