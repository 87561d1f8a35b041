// Operators that cut, join or extend tensors along their axes.

#include <algorithm>
#include <numeric>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

Ints leading_axes(size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Data run_concat(const Call& call) {
  const Node& node = call.node;
  const int64_t axis = node.opset < 4 ? node.get<int64_t>("axis", 1) : node.get<int64_t>("axis");
  std::vector<Tensor> parts;
  parts.reserve(call.inputs.size());
  for (size_t index = 0; index < call.inputs.size(); ++index) parts.push_back(call.tensor(index));
  return {concatenate(parts, axis)};
}

Ints split_lengths(const Call& call, int64_t size) {
  const Node& node = call.node;
  // The first version takes the sizes either way, as an input in the type of the data.
  if (node.opset < 2 && call.has(1)) return to_ints(call.tensor(1));
  Ints given = moved_list(call, "split", 1, 13).value_or(Ints{});
  if (!given.empty()) return given;

  const auto* requested = node.find<int64_t>("num_outputs");
  const int64_t parts = requested != nullptr ? *requested : std::ssize(node.outputs());
  if (parts < 1 || parts != std::ssize(node.outputs())) {
    fail("it cuts {} parts, but has {} outputs", parts, node.outputs().size());
  }
  const int64_t chunk = (size + parts - 1) / parts;
  const int64_t last = size - (chunk * (parts - 1));
  if (last < 0 || (requested == nullptr && last != chunk)) {
    fail("an axis of size {} cannot be cut into {} equal parts", size, parts);
  }
  Ints lengths(parts, chunk);
  lengths.back() = last;
  return lengths;
}

Data run_split(const Call& call) {
  const Tensor& input = call.tensor(0);
  const size_t axis = resolve_axis(call.node.get<int64_t>("axis", 0), input.rank());
  const Ints lengths = split_lengths(call, input.sizes()[axis]);
  if (lengths.size() != call.node.outputs().size()) {
    fail("it has {} sizes for {} outputs", lengths.size(), call.node.outputs().size());
  }
  const std::vector<Tensor> parts = split_axis(input, axis, lengths);
  return {parts.begin(), parts.end()};
}

struct Stretch {
  int64_t start = 0;
  int64_t length = 0;
};

Stretch clamp_slice(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (step == 0) fail("a step is 0");
  if (size == 0) return {};
  if (start < 0) start += size;
  if (end < 0) end += size;
  if (step > 0) {
    start = std::clamp<int64_t>(start, 0, size);
    end = std::clamp<int64_t>(end, 0, size);
    return {start, end > start ? ((end - start - 1) / step) + 1 : 0};
  }
  start = std::clamp<int64_t>(start, 0, size - 1);
  end = std::clamp<int64_t>(end, -1, size - 1);
  return {start, end < start ? ((end - start + 1) / step) + 1 : 0};
}

Data run_slice(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Ints starts = required_moved_list(call, "starts", 1, 10);
  const Ints ends = required_moved_list(call, "ends", 2, 10);
  const std::vector<size_t> axes = resolve_axes(
      moved_list(call, "axes", 3, 10).value_or(leading_axes(starts.size())), input.rank());
  const Ints steps = moved_list(call, "steps", 4, 10).value_or(Ints(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("it has {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(),
         steps.size());
  }
  Ints sizes = input.sizes();
  Ints strides = row_major_strides(sizes);
  int64_t offset = 0;
  for (size_t at = 0; at < axes.size(); ++at) {
    const size_t axis = axes[at];
    const Stretch kept = clamp_slice(starts[at], ends[at], steps[at], sizes[axis]);
    sizes[axis] = kept.length;
    offset += kept.start * strides[axis];
    // A step that is never taken may be large enough to overflow.
    if (kept.length > 1) strides[axis] *= steps[at];
  }
  return {copy_strided(input, sizes, strides, offset)};
}

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// Where a position outside [0, size) reads from; negative for the constant.
int64_t padding_source(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::Constant) return -1;
  if (size <= 0) fail("an empty axis can only be padded with a constant");
  if (mode == PadMode::Edge || size == 1) return position < 0 ? 0 : size - 1;
  const int64_t period = mode == PadMode::Wrap ? size : 2 * (size - 1);
  const int64_t phase = ((position % period) + period) % period;
  return phase < size ? phase : period - phase;
}

Tensor padding_value(const Call& call) {
  const Tensor& input = call.tensor(0);
  if (call.node.opset < 11) {
    return convert(Tensor::scalar(call.node.get<float>("value", 0)), input.type());
  }
  if (!call.has(2) || call.tensor(2).count() == 0) return zero_of(input.type());
  require_single(call.tensor(2), "constant_value");
  require_same_type(input, call.tensor(2));
  return call.tensor(2);
}

Data run_pad(const Call& call) {
  const Tensor& input = call.tensor(0);
  const auto mode =
      option<PadMode>(call.node, "mode", "constant", {"constant", "reflect", "edge", "wrap"});
  const Ints pads = required_moved_list(call, call.node.opset < 2 ? "paddings" : "pads", 1, 11);
  const std::vector<size_t> axes = resolve_axes(
      moved_list(call, "axes", 3, 18).value_or(leading_axes(input.sizes().size())), input.rank());
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());

  // Negative pads crop first, and the other modes then see only what is left.
  Ints sizes = input.sizes();
  Ints kept = sizes;
  Ints before(sizes.size(), 0);
  for (size_t at = 0; at < axes.size(); ++at) {
    const size_t axis = axes[at];
    const int64_t after = pads[at + axes.size()];
    before[axis] = pads[at];
    sizes[axis] = add_sizes(add_sizes(sizes[axis], before[axis]), after);
    kept[axis] = add_sizes(kept[axis] + std::min<int64_t>(before[axis], 0),  //
                           std::min<int64_t>(after, 0));
  }
  const auto source_of = [&](size_t axis, int64_t position) {
    position -= std::max<int64_t>(before[axis], 0);
    if (position < 0 || position >= kept[axis]) {
      position = padding_source(mode, position, kept[axis]);
    }
    return position < 0 ? position : position - std::min<int64_t>(before[axis], 0);
  };
  return {remap_axes(input, sizes, source_of, padding_value(call))};
}

Data run_center_crop_pad(const Call& call) {
  const Tensor& input = call.tensor(0);
  const Ints wanted = integer_list(call.tensor(1), "shape");
  const std::vector<size_t> axes =
      resolve_axes(call.node.get<Ints>("axes", leading_axes(input.sizes().size())), input.rank());
  if (wanted.size() != axes.size()) fail("it has {} sizes for {} axes", wanted.size(), axes.size());
  Ints sizes = input.sizes();
  for (size_t at = 0; at < axes.size(); ++at) sizes[axes[at]] = wanted[at];
  const auto source_of = [&](size_t axis, int64_t position) {
    position += (input.sizes()[axis] - sizes[axis]) / 2;
    return position < input.sizes()[axis] ? position : -1;
  };
  return {remap_axes(input, sizes, source_of, zero_of(input.type()))};
}

}  // namespace

std::vector<OpDef> slicing_kernels() {
  return {
      {"Concat", run_concat},
      {"Split", run_split},
      {"Slice", run_slice},
      {"Pad", run_pad},
      {"CenterCropPad", run_center_crop_pad},
  };
}

}  // namespace onnx_rewrite::ops
