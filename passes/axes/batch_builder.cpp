#include "passes/axes/batch_builder.h"

#include <algorithm>

#include "ir/error.h"
#include "passes/common/reshaping.h"

namespace onnx_rewrite::passes {
namespace {

Dim symbol() {
  return Dim(Atom{.kind = Atom::Kind::InputSize,
                  .key = std::numeric_limits<uint64_t>::max(),
                  .bounds = {1, std::numeric_limits<int32_t>::max()}});
}

}  // namespace

Ints one_hot(size_t count, size_t position, int64_t hot, int64_t cold) {
  Ints values(count, cold);
  values.at(position) = hot;
  return values;
}

Dims BatchBuilder::freed(Dims dims, size_t axis) const {
  dims[axis] = floor_div(dims[axis], flow_.traced) * symbol();
  return dims;
}

int64_t BatchBuilder::fixed(const Dim& size) const {
  if (!size.is_constant()) fail(node_, "the batch shares an axis with a dynamic size");
  return size.offset();
}

Value* BatchBuilder::factors(size_t count, size_t position) {
  Values pieces = {batch_};
  if (position > 0) pieces.insert(pieces.begin(), ints(Ints(position, 1)));
  if (position + 1 < count) pieces.push_back(ints(Ints(count - position - 1, 1)));
  if (count == 1) return batch_;
  return add("Concat", pieces, {{"axis", int64_t{0}}});
}

Value* BatchBuilder::scaled(Value* sizes, size_t count, size_t position) {
  if (flow_.traced > 1) {
    sizes = add("Div", {sizes, ints(one_hot(count, position, flow_.traced, 1))});
  }
  return add("Mul", {sizes, factors(count, position)});
}

Value* BatchBuilder::with_element(Value* list, size_t count, size_t position, int64_t element) {
  Value* cleared = add("Mul", {list, ints(one_hot(count, position, 0, 1))});
  return add("Add", {cleared, ints(one_hot(count, position, element, 0))});
}

Value* BatchBuilder::reshape(Value* value, const Dims& from, const Dims& to) {
  if (const auto target = constant_target({.dims = from}, to)) {
    return add("Reshape", {value, ints(*target)});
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
  Value* sizes = add("Mul", {ints(target), factors(target.size(), *batch_axis)});
  return add("Reshape", {value, sizes});
}

Value* BatchBuilder::moved(const Move& move) {
  Value* value = node_.input(move.operand);
  const BatchPosition& from = *flow_.position_of(value);
  const Dim before = elements_before(*fact_of(value).dims, from);
  const Dim after = elements_before(move.sizes, move.batch_at);
  Dims sizes = freed(*fact_of(value).dims, from.axis);
  if (before != after) {
    // The batch changes places with what lies between its two positions.
    const bool moves_forward = exact_quotient(before, after).has_value();
    const Dim& first = moves_forward ? after : before;
    const Dim& last = moves_forward ? before : after;
    Dims blocks = {first, symbol(), *exact_quotient(last, first),
                   *exact_quotient(product(move.sizes), last)};
    if (moves_forward) std::swap(blocks[1], blocks[2]);
    value = add("Transpose", {reshape(value, sizes, blocks)}, {{"perm", Ints{0, 2, 1, 3}}});
    std::swap(blocks[1], blocks[2]);
    sizes = blocks;
  }
  return reshape(value, sizes, freed(move.sizes, move.batch_at.axis));
}

Value* BatchBuilder::first_sample(Value* value, const BatchPosition& batch_at, const Dim& inner) {
  Ints positions(fixed(batch_at.outer) * fixed(inner));
  for (int64_t index = 0; int64_t& position : positions) {
    position = index / inner.offset() * inner.offset() * flow_.traced + index % inner.offset();
    ++index;
  }
  return add("Gather", {value, ints(positions)}, {{"axis", static_cast<int64_t>(batch_at.axis)}});
}

Value* BatchBuilder::copied(const Copy& copy) {
  Value* value = node_.input(copy.operand);
  const Dims dims = *fact_of(value).dims;
  const size_t axis = copy.batch_at.axis;
  const Dim inner = *inner_size(value, copy.batch_at, flow_.traced);
  if (flow_.traced > 1) value = first_sample(value, copy.batch_at, inner);
  if (copy.batch_at.outer != 1) {
    Dims apart = dims;
    apart[axis] = inner;
    apart.insert(apart.begin() + static_cast<ptrdiff_t>(axis), copy.batch_at.outer);
    value = reshape(value, dims, apart);
    value = add("Tile", {value, factors(apart.size(), axis + 1)});
    apart[axis + 1] = inner * symbol();
    value = reshape(value, apart, freed(dims, axis));
  } else if (!copy.broadcasts) {
    const bool expands = inner == 1 && node_.graph().opset() >= 8;
    value = add(expands ? "Expand" : "Tile", {value, factors(dims.size(), axis)});
  }
  return value;
}

Value* BatchBuilder::own_indices(const Value* data, const Value* traced_indices,
                                 const BatchPosition& batch_at) {
  const BatchPosition* known = flow_.position_of(data);
  const size_t data_axis = known != nullptr ? known->axis : 0;
  const int64_t stride = fixed(fact_of(data).dims->at(data_axis)) / flow_.traced;
  const Dims& dims = *fact_of(traced_indices).dims;
  const int64_t size = fixed(dims[batch_at.axis]) / flow_.traced;

  Value* count = add("Gather", {batch_, integer(0)});
  Value* samples = add("Range", {integer(0), add("Mul", {count, integer(size)}), integer(1)});
  samples = add("Div", {samples, integer(size / fixed(batch_at.outer))});
  if (batch_at.outer != 1) samples = add("Mod", {samples, count});
  samples = add("Reshape", {samples, ints(one_hot(dims.size(), batch_at.axis, -1, 1))});

  // Negative indices count from the end, which moves.
  Value* indices = add("Cast", {node_.input(1)}, {{"to", static_cast<int64_t>(DataType::Int64)}});
  Value* zero = integer(0);
  Value* wraps =
      add("Cast", {add("Less", {indices, zero})}, {{"to", static_cast<int64_t>(DataType::Int64)}});
  Value* strides = node_.is("Gather")
                       ? integer(stride)
                       : ints(one_hot(fixed(dims.back()),
                                      data_axis - node_.get<int64_t>("batch_dims", 0), stride, 0));
  Value* offsets = add("Mul", {add("Add", {samples, wraps}), strides});
  return add("Add", {indices, offsets});
}

}  // namespace onnx_rewrite::passes
