// Operators on sequences and optionals.

#include "ir/error.h"
#include "ir/tensor_cap.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

void insert_item(Sequence& sequence, int64_t position, const Tensor& item) {
  if (sequence.element == DataType::Undefined) sequence.element = item.type();
  if (item.type() != sequence.element) {
    fail("a sequence of {} cannot hold {}", name_of(sequence.element), describe(item));
  }
  sequence.items.insert(sequence.items.begin() + position, item);
}

Data run_sequence_empty(const Call& call) {
  return {Sequence{type_attribute(call.node, "dtype", DataType::Float)}};
}

Data run_sequence_construct(const Call& call) {
  Sequence sequence = {call.tensor(0).type()};
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    insert_item(sequence, std::ssize(sequence.items), call.tensor(index));
  }
  return {std::move(sequence)};
}

Data run_sequence_insert(const Call& call) {
  Data results;
  results.emplace_back(call.sequence(0));
  auto& sequence = std::get<Sequence>(results.front());
  const int64_t length = std::ssize(sequence.items);
  const int64_t position = call.has(2) ? single_integer(call.tensor(2), "position") : length;
  insert_item(sequence, position == length ? length : resolve_index(position, length),
              call.tensor(1));
  return results;
}

Data run_sequence_erase(const Call& call) {
  Data results;
  results.emplace_back(call.sequence(0));
  std::vector<Tensor>& items = std::get<Sequence>(results.front()).items;
  const int64_t position = call.has(1) ? single_integer(call.tensor(1), "position") : -1;
  items.erase(items.begin() + resolve_index(position, std::ssize(items)));
  return results;
}

Data run_sequence_at(const Call& call) {
  const std::vector<Tensor>& items = call.sequence(0).items;
  return {items[resolve_index(single_integer(call.tensor(1), "position"), std::ssize(items))]};
}

Data run_sequence_length(const Call& call) {
  return {Tensor::scalar<int64_t>(std::ssize(call.sequence(0).items))};
}

Data run_concat_from_sequence(const Call& call) {
  const std::vector<Tensor>& items = call.sequence(0).items;
  const auto axis = call.node.get<int64_t>("axis");
  return {call.node.get<int64_t>("new_axis", 0) != 0 ? stack(items, axis)
                                                     : concatenate(items, axis)};
}

Ints chunk_lengths(int64_t size, int64_t chunk) {
  if (chunk < 1) fail("split {} is not positive", chunk);
  constexpr int64_t kMaxItems = 1 << 22;
  if (size / chunk > kMaxItems) {
    throw LimitExceeded(fmt::format("a sequence of over {} tensors is too long", kMaxItems));
  }
  Ints lengths(size / chunk, chunk);
  if (size % chunk != 0) lengths.push_back(size % chunk);
  return lengths;
}

Data run_split_to_sequence(const Call& call) {
  const Tensor& input = call.tensor(0);
  const size_t axis = resolve_axis(call.node.get<int64_t>("axis", 0), input.rank());
  Ints lengths = call.has(1) ? integer_list(call.tensor(1), "split") : Ints{1};
  if (!call.has(1) || call.tensor(1).rank() == 0) {
    lengths = chunk_lengths(input.sizes()[axis], lengths.front());
  }
  Sequence sequence = {input.type(), split_axis(input, axis, lengths)};
  if (!call.has(1) && call.node.get<int64_t>("keepdims", 1) == 0) {
    for (Tensor& item : sequence.items) item = select_position(item, axis, 0);
  }
  return {std::move(sequence)};
}

Data run_optional(const Call& call) {
  return {call.has(0) ? call.inputs.front() : Nothing{}};
}

Data run_optional_has_element(const Call& call) {
  return {Tensor::scalar(call.has(0))};
}

Data run_optional_get_element(const Call& call) {
  if (!call.has(0)) fail("the optional is empty");
  return {call.inputs.front()};
}

}  // namespace

std::vector<OpDef> sequence_kernels() {
  return {
      {"SequenceEmpty", run_sequence_empty},
      {"SequenceConstruct", run_sequence_construct},
      {"SequenceInsert", run_sequence_insert},
      {"SequenceErase", run_sequence_erase},
      {"SequenceAt", run_sequence_at},
      {"SequenceLength", run_sequence_length},
      {"ConcatFromSequence", run_concat_from_sequence},
      {"SplitToSequence", run_split_to_sequence},
      {"Optional", run_optional},
      {"OptionalHasElement", run_optional_has_element},
      {"OptionalGetElement", run_optional_get_element},
  };
}

}  // namespace onnx_rewrite::ops
