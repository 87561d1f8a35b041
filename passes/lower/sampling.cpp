// Lowerings of the operators that read an image between its pixels.

#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// Where one coordinate of a grid falls along an axis that has one zero before it and two after.
struct Between {
  /// The whole position below it, and how far past that it is.
  Value* low;
  Value* fraction;
};

Between locate(Builder& build, const Node& node, int64_t component, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  const bool aligns_corners = node.get<int64_t>("align_corners", 0) != 0;
  Value* position = build.gather(node.input(1), 3, {component});
  position = build.affine(position, (aligns_corners ? last : last + 1) / 2, last / 2);
  // Beyond one pixel outside, every sample is zero.
  const float margin = node.get<std::string>("padding_mode", "zeros") == "zeros" ? 1 : 0;
  position =
      build.add("Clip", {position}, {{"min", -margin}, {"max", static_cast<float>(last) + margin}});
  Value* low = build.add("Floor", {position});
  return {low, build.add("Sub", {position, low})};
}

Value* blend(Builder& build, Value* low, Value* high, Value* fraction) {
  return build.add("Add", {low, build.add("Mul", {build.add("Sub", {high, low}), fraction})});
}

/// Where each tap of each window lies before its offset: [1, taps, windows, 2], rows first.
Value* resting_positions(Builder& build, const Node& node, const Ints& kernel,
                         const Ints& windows) {
  const auto strides = node.get<Ints>("strides", {1, 1});
  const auto dilations = node.get<Ints>("dilations", {1, 1});
  const auto pads = node.get<Ints>("pads", {0, 0, 0, 0});
  const int64_t taps = kernel[0] * kernel[1];
  const int64_t count = windows[0] * windows[1];
  if (strides.size() != 2 || dilations.size() != 2 || pads.size() != 4) {
    build.refuse("its window is invalid");
    return node.input(2);
  }
  std::vector<double> elements;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t window = 0; window < count; ++window) {
      const Ints in_kernel = {tap / kernel[1], tap % kernel[1]};
      const Ints in_image = {window / windows[1], window % windows[1]};
      for (const size_t axis : {0, 1}) {
        elements.push_back(static_cast<double>(in_image[axis] * strides[axis] - pads[axis] +
                                               in_kernel[axis] * dilations[axis]));
      }
    }
  }
  return build.table({1, taps, count, 2}, elements, DataType::Float);
}

}  // namespace

Outcome grid_sample_by_gathers(Node& node, Rewriter& rewriter) {
  const auto image = solid_sizes(node.input(0));
  const auto grid = solid_sizes(node.input(1));
  if (!image || !grid || image->size() != 4 || grid->size() != 4) {
    return declined("it is not over images of constant sizes");
  }
  if (!node.get<std::string>("mode", "linear").ends_with("linear") ||
      node.get<std::string>("padding_mode", "zeros") == "reflection" ||
      fact_of(node.input(0)).type != DataType::Float ||
      fact_of(node.input(1)).type != DataType::Float) {
    return declined("it is not bilinear over floats, with zeros or the border outside");
  }
  const int64_t batch = (*image)[0];
  const int64_t channels = (*image)[1];
  const int64_t row = (*image)[3] + 3;
  const int64_t plane = ((*image)[2] + 3) * row;
  if (batch * plane >= int64_t{1} << 24) return declined("a float cannot hold its positions");

  Builder build(rewriter, node);
  Value* pixels = build.add("Pad", {node.input(0)}, {{"pads", Ints{0, 0, 1, 1, 0, 0, 2, 2}}});
  pixels = build.swap_axes(build.reshape(pixels, {batch, channels, plane}), 1, 2);
  pixels = build.reshape(pixels, {batch * plane, channels});

  const Between x = locate(build, node, 0, (*image)[3]);
  const Between y = locate(build, node, 1, (*image)[2]);
  std::vector<double> starts;
  for (const int64_t sample : integers_between(0, batch)) {
    starts.push_back(static_cast<double>(sample * plane + row + 1));
  }
  Value* corner = build.add("Add", {build.affine(y.low, static_cast<double>(row), 0), x.low});
  corner = build.add("Add", {corner, build.table({batch, 1, 1, 1}, starts, DataType::Float)});

  const int64_t points = (*grid)[1] * (*grid)[2];
  const auto read = [&](int64_t offset) {
    Value* index = build.add("Floor", {build.affine(corner, 1, static_cast<double>(offset))});
    index = build.reshape(build.cast(index, DataType::Int32), {batch * points});
    return build.reshape(build.add("Gather", {pixels, index}),
                         {batch, (*grid)[1], (*grid)[2], channels});
  };
  const auto read_row = [&](int64_t offset) {
    Value* left = read(offset);
    return blend(build, left, read(offset + 1), x.fraction);
  };
  Value* top = read_row(0);
  Value* samples = blend(build, top, read_row(row), y.fraction);
  samples = build.swap_axes(build.reshape(samples, {batch, points, channels}), 1, 2);
  return build.replace(build.reshape(samples, {batch, channels, (*grid)[1], (*grid)[2]}));
}

Outcome deform_conv_by_grid_sample(Node& node, Rewriter& rewriter) {
  const Fact& image = fact_of(node.input(0));
  const Fact& offsets = fact_of(node.input(2));
  const auto weight = solid_sizes(node.input(1));
  const auto is_image = [](const Fact& fact) { return fact.has_rank() && fact.rank() == 4; };
  if (!is_image(image) || !is_image(offsets) || !weight || weight->size() != 4 ||
      image.type != DataType::Float) {
    return declined("it is not over images of floats");
  }
  const auto sizes = as_constants(std::span(*image.dims).subspan(1));
  const auto windows = as_constants(std::span(*offsets.dims).subspan(2));
  const auto groups = node.get<int64_t>("group", 1);
  const auto fields = node.get<int64_t>("offset_group", 1);
  if (!sizes || !windows || groups < 1 || fields < 1) {
    return declined("a size other than the batch is dynamic");
  }
  const Dim batch = image.dims->front();
  const Ints kernel(weight->begin() + 2, weight->end());
  const int64_t taps = element_count(kernel);
  const int64_t count = element_count(*windows);
  if (count == 0 || count > 4 * kMaxTableSize / taps)
    return declined("its table would be too large");

  Builder build(rewriter, node);
  // The other inputs may call the batch by other names, hence the -1.
  const auto by_field = [&](Value* value, Ints rest) {
    rest.insert(rest.begin(), -1);
    return build.add("Reshape", {value, build.ints(rest)});
  };
  Value* grid = build.swap_axes(by_field(node.input(2), {taps, 2, count}), 2, 3);
  grid = build.add("Add", {grid, resting_positions(build, node, kernel, *windows)});
  // Pixel p of n lies at (2p + 1) / n - 1, and a grid has columns first.
  const auto height = static_cast<double>((*sizes)[1]);
  const auto width = static_cast<double>((*sizes)[2]);
  const auto pair = [&](double x, double y) {
    return build.table({1, 1, 1, 2}, {x, y}, DataType::Float);
  };
  grid = build.add("Mul", {build.gather(grid, 3, {1, 0}), pair(2 / width, 2 / height)});
  grid = build.add("Add", {grid, pair(1 / width - 1, 1 / height - 1)});

  Value* planes = by_field(node.input(0), {(*sizes)[0] / fields, (*sizes)[1], (*sizes)[2]});
  Value* samples = build.add("GridSample", {planes, grid});
  if (node.input(4) != nullptr) {
    samples = build.add("Mul", {samples, by_field(node.input(4), {1, taps, count})});
  }
  const int64_t filters = (*weight)[0];
  const int64_t depth = (*weight)[1] * taps;
  Value* matrix = build.reshape(node.input(1), {1, groups, filters / groups, depth});
  Value* result = build.add("MatMul", {matrix, by_field(samples, {groups, depth, count})});
  result = by_field(result, {filters, (*windows)[0], (*windows)[1]});
  if (node.input(3) != nullptr) {
    result = build.add("Add", {result, build.reshape(node.input(3), {1, filters, 1, 1})});
  }
  // Inference can't tell that the batches of the inputs are one.
  if (!batch.is_constant()) build.allow_other_shapes();
  return build.replace(result);
}

}  // namespace onnx_rewrite::passes::lowering
