// The lowering of RoiAlign.

#include <algorithm>
#include <array>

#include "passes/common/integers_between.h"
#include "passes/lower/builder.h"
#include "passes/lower/lowerings.h"

namespace onnx_rewrite::passes::lowering {
namespace {

/// The two pixels around each sample of each region, along one axis, and their weights.
struct Neighbours {
  std::array<Value*, 2> pixels;
  std::array<Value*, 2> weights;
};

/// `column` is that of the regions' starts. The results have these `sizes`, with -1 for the
/// regions.
Neighbours neighbours_along(Builder& build, const Node& node, int64_t column, Value* extent,
                            const Ints& sizes) {
  const auto binary = [&](const char* op_type, Value* a, Value* b) {
    return build.add(op_type, {a, b});
  };
  const auto number = [&](double value) { return build.scalar(value, DataType::Float); };
  const bool is_half_pixel =
      node.opset >= 16 &&
      node.get<std::string>("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  const auto edge = [&](int64_t at) {
    return build.affine(build.slice(node.input(1), 1, at, at + 1),
                        node.get<float>("spatial_scale", 1), is_half_pixel ? -0.5 : 0);
  };
  Value* start = edge(column);
  Value* length = binary("Sub", edge(column + 2), start);
  if (!is_half_pixel) length = binary("Max", length, number(1));

  const int64_t count = std::max(sizes[1], sizes[2]);
  std::vector<double> shares;
  for (const int64_t sample : integers_between(0, count)) {
    shares.push_back((static_cast<double>(sample) + 0.5) / static_cast<double>(count));
  }
  Value* position = binary("Mul", length, build.table({1, count}, shares, DataType::Float));
  position = build.add("Reshape", {binary("Add", position, start), build.ints(sizes)});

  // A sample counts as 0 beyond one pixel outside, and as the edge pixel up to there.
  Value* size = build.cast(extent, DataType::Float);
  Value* is_before = binary("Less", position, number(-1));
  Value* is_outside = binary("Or", is_before, binary("Greater", position, size));
  Value* counts = binary("Sub", number(1), build.cast(is_outside, DataType::Float));
  Value* last = build.affine(size, 1, -1);
  position = binary("Min", build.add("Relu", {position}), last);
  Value* low = build.add("Floor", {position});
  Value* high = binary("Min", build.affine(low, 1, 1), last);
  Value* high_weight = binary("Mul", binary("Sub", position, low), counts);
  return {{build.cast(low, DataType::Int64), build.cast(high, DataType::Int64)},
          {binary("Sub", counts, high_weight), high_weight}};
}

}  // namespace

Outcome roi_align_by_gathers(Node& node, Rewriter& rewriter) {
  const Fact& image = fact_of(node.input(0));
  const auto samples = node.get<int64_t>("sampling_ratio", 0);
  const auto rows = node.get<int64_t>("output_height", 1);
  const auto columns = node.get<int64_t>("output_width", 1);
  if (node.input(1) == nullptr || node.input(2) == nullptr || !image.has_rank() ||
      image.rank() != 4 || !(*image.dims)[1].is_constant() || image.type != DataType::Float) {
    return declined("it is not over images of floats with a fixed number of channels");
  }
  constexpr int64_t kMost = 1024;
  if (node.get<std::string>("mode", "avg") != "avg" || std::min({samples, rows, columns}) < 1 ||
      std::max({samples, rows, columns}) > kMost) {
    return declined("it does not average a fixed number of samples");
  }
  const int64_t channels = (*image.dims)[1].offset();

  Builder build(rewriter, node);
  Value* sizes = build.add("Shape", {node.input(0)});
  Value* height = build.gather(sizes, 0, {2});
  Value* width = build.gather(sizes, 0, {3});
  const Neighbours y = neighbours_along(build, node, 1, height, {-1, rows * samples, 1, 1});
  const Neighbours x = neighbours_along(build, node, 0, width, {-1, 1, columns * samples, 1});

  Value* pixels = build.transpose(node.input(0), {0, 2, 3, 1});
  pixels = build.add("Reshape", {pixels, build.ints({-1, channels})});
  Value* first_row = build.add("Mul", {node.input(2), height});
  first_row = build.add("Reshape", {first_row, build.ints({-1, 1, 1, 1})});
  Value* sum = nullptr;
  for (const size_t down : {0, 1}) {
    Value* row_start = build.add("Mul", {build.add("Add", {first_row, y.pixels[down]}), width});
    for (const size_t across : {0, 1}) {
      Value* index = build.add("Add", {row_start, x.pixels[across]});
      Value* term =
          build.add("Gather", {pixels, build.add("Squeeze", {index}, {{"axes", Ints{3}}})});
      term = build.add("Mul", {term, build.add("Mul", {y.weights[down], x.weights[across]})});
      sum = sum != nullptr ? build.add("Add", {sum, term}) : term;
    }
  }
  sum = build.add("Reshape", {sum, build.ints({-1, rows, samples, columns, samples, channels})});
  Value* means = build.add("ReduceMean", {sum}, {{"axes", Ints{2, 4}}, {"keepdims", int64_t{0}}});
  return build.replace(build.transpose(means, {0, 3, 1, 2}));
}

}  // namespace onnx_rewrite::passes::lowering
