// Lowerings of ScatterND whose indices are known in advance, as in an assignment to a slice.

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "ops/convert.h"
#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"
#include "shape/precompute.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// Exporters build indices from a few nodes for each axis.
constexpr size_t kMaxIndexNodes = 256;

/// Computes values that follow from constants, but that the size budget has kept from being folded.
class Precomputer {
 public:
  Precomputer(Builder& build, const Model& model) : build_(build), model_(model) {}

  /// Null if the value depends on an input.
  Value* constant_for(Value* value) {
    if (value->is_constant()) return value;
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    known_[value] = nullptr;
    const Node* node = value->producer();
    const auto sizes = solid_sizes(value);
    if (node == nullptr || !node->domain.empty() || node->outputs().size() != 1 ||
        !node->subgraphs().empty() || known_.size() > kMaxIndexNodes || !sizes ||
        element_count(*sizes) > 4 * kMaxTableSize ||
        !shape::why_not_precomputed(*node, model_).empty()) {
      return nullptr;
    }
    Values inputs = node->inputs();
    for (Value*& input : inputs) {
      if (input == nullptr) continue;
      input = constant_for(input);
      if (input == nullptr) return nullptr;
    }
    Value* result = build_.add(node->op_type, inputs, node->attributes);
    return known_[value] = result->is_constant() ? result : nullptr;
  }

 private:
  Builder& build_;
  const Model& model_;
  std::unordered_map<const Value*, Value*> known_;
};

/// Where a ScatterND writes: tuples over the first `depth` axes, counted from the front.
struct Places {
  size_t depth;
  Ints coordinates;

  int64_t count() const { return static_cast<int64_t>(coordinates.size() / depth); }
};

std::optional<Places> places_of(Builder& build, const Node& node, const Model& model) {
  const Fact& data = fact_of(node.input(0));
  const auto sizes = solid_sizes(node.input(1));
  if (!data.has_rank() || !fact_of(node.input(2)).has_rank() || !sizes || sizes->empty() ||
      sizes->back() > data.rank()) {
    return std::nullopt;
  }
  const Value* indices = Precomputer(build, model).constant_for(node.input(1));
  if (indices == nullptr || !is_integer(indices->data->type())) return std::nullopt;
  Places places = {static_cast<size_t>(sizes->back()), ops::to_ints(indices->data->load())};
  for (size_t at = 0; at < places.coordinates.size(); ++at) {
    int64_t& coordinate = places.coordinates[at];
    const auto size = (*data.dims)[at % places.depth].constant();
    if (coordinate < 0 && size) coordinate += *size;
    if (coordinate < 0 || coordinate >= size.value_or(std::numeric_limits<int32_t>::max())) {
      return std::nullopt;
    }
  }
  return places;
}

/// The sizes of the box that the places fill in row-major order, if they do.
std::optional<Ints> box_of(const Places& places) {
  const auto first = std::span(places.coordinates).first(places.depth);
  const auto last = std::span(places.coordinates).last(places.depth);
  Ints extents;
  int64_t count = 1;
  for (size_t axis = 0; axis < places.depth; ++axis) {
    extents.push_back(last[axis] - first[axis] + 1);
    if (extents.back() < 1 || extents.back() > places.count() / count) return std::nullopt;
    count *= extents.back();
  }
  if (count != places.count()) return std::nullopt;
  for (int64_t place = 0; place < count; ++place) {
    int64_t rest = place;
    for (size_t axis = places.depth; axis-- > 0; rest /= extents[axis]) {
      const int64_t expected = first[axis] + rest % extents[axis];
      if (places.coordinates[place * places.depth + axis] != expected) return std::nullopt;
    }
  }
  return extents;
}

/// What the places hold afterwards. `old` is built only if the node's reduction reads it.
Value* updated(Builder& build, const Node& node, const std::function<Value*()>& old,
               Value* updates) {
  static const std::map<std::string, std::string> kOperators = {
      {"add", "Add"}, {"max", "Max"}, {"min", "Min"}, {"mul", "Mul"}};
  const auto reduction = node.get<std::string>("reduction", "none");
  if (reduction == "none") return updates;
  const auto found = kOperators.find(reduction);
  if (found != kOperators.end()) return build.add(found->second, {old(), updates});
  build.refuse("its reduction is unknown");
  return updates;
}

/// The leading sizes, and then those of the data's axes that no index addresses.
Dims with_rest_of(const Node& node, const Places& places, Dims leading) {
  const Dims& dims = *fact_of(node.input(0)).dims;
  leading.insert(leading.end(), dims.begin() + static_cast<ptrdiff_t>(places.depth), dims.end());
  return leading;
}

}  // namespace

Outcome scatter_by_concat(Node& node, Rewriter& rewriter) {
  Builder build(rewriter, node);
  const auto places = places_of(build, node, rewriter.model());
  if (!places) return declined("the positions that it writes are not constant");
  const auto box = box_of(*places);
  if (!box) return declined("the positions that it writes are no box");
  const Dims& dims = *fact_of(node.input(0)).dims;

  // Each is the one before it, cut to the box along one more axis.
  Values cuts = {node.input(0)};
  for (size_t axis = 0; axis < places->depth; ++axis) {
    const int64_t start = places->coordinates[axis];
    const bool is_whole = dims[axis] == (*box)[axis];
    cuts.push_back(is_whole ? cuts.back()
                            : build.slice(cuts.back(), axis, start, start + (*box)[axis]));
  }
  Dims shape = as_dims(*box);
  const Dims& given = *fact_of(node.input(2)).dims;
  const size_t leading = fact_of(node.input(1)).dims->size() - 1;
  if (given.size() < leading) return {};
  shape.insert(shape.end(), given.begin() + static_cast<ptrdiff_t>(leading), given.end());
  Value* value =
      updated(build, node, [&] { return cuts.back(); }, build.reshape(node.input(2), shape));
  for (size_t axis = places->depth; axis-- > 0;) {
    const int64_t start = places->coordinates[axis];
    const int64_t end = start + (*box)[axis];
    const int64_t size = dims[axis].constant().value_or(std::numeric_limits<int64_t>::max());
    Values parts = {value};
    if (start > 0) parts.insert(parts.begin(), build.slice(cuts[axis], axis, 0, start));
    if (end < size) parts.push_back(build.slice(cuts[axis], axis, end, size));
    value = build.concat(parts, axis);
  }
  // Inference does not know that a dynamic axis reaches past the indices.
  if (!as_constants(dims)) build.allow_other_shapes();
  return build.replace(value);
}

Outcome scatter_by_gather(Node& node, Rewriter& rewriter) {
  Builder build(rewriter, node);
  const auto places = places_of(build, node, rewriter.model());
  if (!places) return declined("the positions that it writes are not constant");
  const Dims& dims = *fact_of(node.input(0)).dims;
  const auto addressed = as_constants(std::span(dims).first(places->depth));
  if (!addressed) return declined("its sizes are not constant");
  const int64_t rows = *product(as_dims(*addressed)).constant();
  if (rows > kMaxTableSize) return declined("its table would be too large");

  // The updates follow the old rows, and each row of the result picks one or the other.
  Ints sources = integers_between(0, rows);
  Ints written;
  for (int64_t place = 0; place < places->count(); ++place) {
    int64_t row = 0;
    for (size_t axis = 0; axis < places->depth; ++axis) {
      row = row * (*addressed)[axis] + places->coordinates[place * places->depth + axis];
    }
    if (sources[row] != row) return declined("it writes one position twice");
    sources[row] = rows + place;
    written.push_back(row);
  }
  const auto as_rows = [&](Value* value, int64_t count) {
    Dims sizes = with_rest_of(node, *places, {count});
    // Not every runtime has vectors.
    if (sizes.size() == 1) sizes.emplace_back(1);
    return build.reshape(value, sizes);
  };
  Value* old = as_rows(node.input(0), rows);
  Value* updates = updated(
      build, node, [&] { return build.gather(old, 0, written); },
      as_rows(node.input(2), places->count()));
  Value* picked = build.gather(build.concat({old, updates}, 0), 0, sources);
  return build.replace(build.reshape(picked, dims));
}

}  // namespace onnx_rewrite::passes::lowering
