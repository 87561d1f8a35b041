// Operators over grids of positions in an image of any rank.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/image/cubic.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops {
namespace {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };
enum class Padding : uint8_t { Zeros, CutValue, Reflection };

/// One pixel of a channel, and its share in a sample.
struct Share {
  int64_t offset;
  double weight;
};

/// Turns a point of GridSample's grid into the pixels that it blends.
class Sampler {
 public:
  Sampler(const Node& node, std::span<const int64_t> image_sizes, DataType grid_type)
      : sizes_(image_sizes),
        mode_(node.opset < 20
                  ? option<Interpolation>(node, "mode", "bilinear",
                                          {"nearest", "bilinear", "bicubic"})
                  : option<Interpolation>(node, "mode", "linear", {"nearest", "linear", "cubic"})),
        padding_(option<Padding>(node, "padding_mode", "zeros", {"zeros", "border", "reflection"})),
        align_corners_(node.get<int64_t>("align_corners", 0) != 0),
        in_double_(grid_type == DataType::Double) {}

  Interpolation mode() const { return mode_; }

  /// A point lists its coordinates from the last axis to the first.
  void find_shares(const double* point, std::vector<Share>& shares) const {
    shares.assign(1, {0, 1});
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      const int64_t size = sizes_[axis];
      const double normalized = point[sizes_.size() - 1 - axis];
      const double x = in_double_ ? in_pixels(normalized, size)
                                  : in_pixels(static_cast<float>(normalized), size);
      const auto known = std::ssize(shares);
      const auto add = [&](double position, double weight) {
        const int64_t pixel = padded(static_cast<int64_t>(position), size);
        for (int64_t at = 0; at < known && pixel >= 0; ++at) {
          shares.push_back({(shares[at].offset * size) + pixel, shares[at].weight * weight});
        }
      };
      const double left = std::floor(x);
      if (mode_ == Interpolation::Nearest) {
        add(std::nearbyint(x), 1);
      } else if (mode_ == Interpolation::Linear) {
        add(left, left + 1 - x);
        add(left + 1, x - left);
      } else {
        for (const int step : {-1, 0, 1, 2}) add(left + step, cubic_weight(left + step - x, -0.75));
      }
      shares.erase(shares.begin(), shares.begin() + known);
    }
  }

 private:
  template <typename T>
  double in_pixels(T normalized, int64_t size) const {
    const auto length = static_cast<T>(size);
    const T x = align_corners_ ? (normalized + 1) / 2 * (length - 1)
                               : (((normalized + 1) * length) - 1) / 2;
    // Keeps the position within an integer's range. NaN lies far outside.
    constexpr double kFar = 0x1p50;
    return std::isnan(x) ? -kFar : std::clamp<double>(x, -kFar, kFar);
  }

  /// Negative where the pixel counts as zero.
  int64_t padded(int64_t pixel, int64_t size) const {
    if (pixel >= 0 && pixel < size) return pixel;
    if (padding_ == Padding::Zeros || size == 0) return -1;
    if (padding_ == Padding::CutValue || size == 1) return pixel < 0 ? 0 : size - 1;
    // The mirror runs through the outermost pixel, or along its outer edge.
    const int64_t period = align_corners_ ? 2 * (size - 1) : 2 * size;
    const int64_t phase = ((pixel % period) + period) % period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

  std::span<const int64_t> sizes_;
  Interpolation mode_;
  Padding padding_;
  bool align_corners_;
  bool in_double_;
};

/// Calls `write(to, from, shares)` for each element of the result; `from` is its channel's start.
template <typename Write>
void for_each_sample(const Tensor& image, const Tensor& grid, const Sampler& sampler,
                     const Write& write) {
  const Tensor coordinates = convert(grid, DataType::Double);
  const int64_t rank = grid.sizes().back();
  const int64_t channels = image.sizes()[1];
  const int64_t pixels = AxisView(image.sizes(), 1).inner;
  const int64_t points = grid.count() / rank / grid.sizes()[0];
  parallel_for(grid.count() / rank, grain_for(16 * channels), [&](int64_t begin, int64_t end) {
    std::vector<Share> shares;
    for (int64_t point = begin; point < end; ++point) {
      sampler.find_shares(&coordinates.data<double>()[point * rank], shares);
      const int64_t first_plane = point / points * channels;
      for (int64_t plane = first_plane; plane < first_plane + channels; ++plane) {
        write((plane * points) + (point % points), plane * pixels, shares);
      }
    }
  });
}

Data run_grid_sample(const Call& call) {
  const Tensor& image = call.tensor(0);
  const Tensor& grid = call.tensor(1);
  require_min_rank(image, 3, "the image");
  require_float(grid, "the grid");
  if (grid.rank() != image.rank() || grid.sizes().back() != image.rank() - 2 ||
      grid.sizes()[0] != image.sizes()[0]) {
    fail("grid {} does not fit image {}", describe(grid), describe(image));
  }
  // The pixels of one sample multiply with each axis.
  if (image.rank() > 10) unsupported(call.node, "{} has too many axes", describe(image));
  Ints sizes(grid.sizes().begin(), grid.sizes().end() - 1);
  sizes.insert(sizes.begin() + 1, image.sizes()[1]);
  if (element_count(sizes) == 0) return {CellWriter(image.type(), sizes).finish()};

  const Sampler sampler(call.node, std::span(image.sizes()).subspan(2), grid.type());
  if (sampler.mode() == Interpolation::Nearest) {
    const Cells cells(image);
    CellWriter result(image.type(), sizes);
    result.clear();
    for_each_sample(image, grid, sampler, [&](int64_t to, int64_t from, const auto& shares) {
      if (!shares.empty()) result.copy(to, cells, from + shares.front().offset);
    });
    return {result.finish()};
  }
  const Tensor wide = convert(image, DataType::Double);
  Tensor result = Tensor::zeros(DataType::Double, sizes);
  const std::span<const double> in = wide.data<double>();
  const std::span<double> out = result.mutable_data<double>();
  for_each_sample(image, grid, sampler, [&](int64_t to, int64_t from, const auto& shares) {
    for (const Share& share : shares) out[to] += share.weight * in[from + share.offset];
  });
  return {convert(result, image.type())};
}

Data run_affine_grid(const Call& call) {
  const Tensor& theta = call.tensor(0);
  require_float(theta, "theta");
  const Ints image = integer_list(call.tensor(1), "size");
  const int64_t rank = std::ssize(image) - 2;
  if (rank < 1 || theta.sizes() != Ints{image[0], rank, rank + 1}) {
    fail("theta {} does not fit size [{}]", describe(theta), fmt::join(image, ","));
  }
  Ints sizes = image;
  sizes.erase(sizes.begin() + 1);
  sizes.push_back(rank);
  const bool align_corners = call.node.get<int64_t>("align_corners", 0) != 0;
  const auto normalized = [&](int64_t pixel, int64_t size) {
    const auto twice = static_cast<double>(2 * pixel);
    if (!align_corners) return ((twice + 1) / static_cast<double>(size)) - 1;
    return size > 1 ? (twice / static_cast<double>(size - 1)) - 1 : -1;
  };

  const std::vector<double> matrices = to_doubles(theta);
  Tensor result = Tensor::uninitialized(DataType::Double, sizes);
  Ints position(sizes.size(), 0);
  for (double& element : result.mutable_data<double>()) {
    const double* row = &matrices[((position.front() * rank) + position.back()) * (rank + 1)];
    element = row[rank];
    for (int64_t column = 0; column < rank; ++column) {
      element += row[column] * normalized(position[rank - column], sizes[rank - column]);
    }
    next_position(position, sizes);
  }
  return {convert(result, theta.type())};
}

/// Where Col2Im's blocks lie in its image.
struct BlockLayout {
  explicit BlockLayout(const Call& call)
      : image(integer_list(call.tensor(1), "image_shape")),
        block(integer_list(call.tensor(2), "block_shape")),
        dilations(call.node.get<Ints>("dilations", Ints(image.size(), 1))),
        strides(call.node.get<Ints>("strides", Ints(image.size(), 1))),
        pads(call.node.get<Ints>("pads", Ints(2 * image.size(), 0))) {
    const size_t rank = image.size();
    if (block.size() != rank || dilations.size() != rank || strides.size() != rank ||
        pads.size() != 2 * rank) {
      fail("its block, dilations, strides and pads do not all describe {} axes", rank);
    }
    for (size_t axis = 0; axis < rank; ++axis) {
      if (std::min({block[axis], dilations[axis], strides[axis]}) < 1 ||
          std::min({image[axis], pads[axis], pads[axis + rank]}) < 0) {
        fail("axis {} has a size, stride, dilation or pad that is too small", axis);
      }
      const int64_t room = add_sizes(add_sizes(image[axis], pads[axis]), pads[axis + rank]) - 1 -
                           multiply_sizes(dilations[axis], block[axis] - 1);
      if (room < 0) fail("the block is larger than the image on axis {}", axis);
      places.push_back((room / strides[axis]) + 1);
    }
  }

  /// The offset in the image of one element of one block; negative in the padding.
  int64_t pixel(const Ints& element, const Ints& place) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < image.size(); ++axis) {
      const int64_t at =
          (place[axis] * strides[axis]) + (element[axis] * dilations[axis]) - pads[axis];
      if (at < 0 || at >= image[axis]) return -1;
      offset = (offset * image[axis]) + at;
    }
    return offset;
  }

  Ints image;
  Ints block;
  Ints dilations;
  Ints strides;
  Ints pads;
  /// The number of blocks along each axis.
  Ints places;
};

template <typename T>
Tensor sum_blocks(const Tensor& columns, const BlockLayout& layout, const Ints& sizes) {
  const Tensor wide = convert(columns, data_type_of<T>());
  Tensor result = Tensor::zeros(wide.type(), sizes);
  const std::span<const T> in = wide.data<T>();
  const std::span<T> out = result.mutable_data<T>();
  const int64_t pixels = element_count(layout.image);
  const int64_t places = columns.sizes()[2];
  const int64_t per_channel = element_count(layout.block) * places;
  Ints element(layout.image.size(), 0);
  Ints place = element;
  for (int64_t at = 0; at < columns.count(); ++at) {
    const int64_t pixel = layout.pixel(element, place);
    if (pixel >= 0) out[(at / per_channel * pixels) + pixel] += in[at];
    next_position(place, layout.places);
    if ((at + 1) % places == 0) next_position(element, layout.block);
  }
  return convert(result, columns.type());
}

Data run_col2im(const Call& call) {
  const Tensor& columns = call.tensor(0);
  require_rank(columns, 3, "the input");
  const BlockLayout layout(call);
  const int64_t block_elements = element_count(layout.block);
  if (columns.sizes()[1] % block_elements != 0 ||
      columns.sizes()[2] != element_count(layout.places)) {
    fail("{} does not hold [{}] blocks of shape [{}]", describe(columns),
         fmt::join(layout.places, ","), fmt::join(layout.block, ","));
  }
  Ints sizes = layout.image;
  sizes.insert(sizes.begin(), {columns.sizes()[0], columns.sizes()[1] / block_elements});
  if (is_float(columns.type())) return {sum_blocks<double>(columns, layout, sizes)};
  if (is_integer(columns.type())) return {sum_blocks<uint64_t>(columns, layout, sizes)};
  unsupported(call.node, "it cannot add {}", name_of(columns.type()));
}

}  // namespace

std::vector<OpDef> grid_kernels() {
  return {{"GridSample", run_grid_sample}, {"AffineGrid", run_affine_grid}, {"Col2Im", run_col2im}};
}

}  // namespace onnx_rewrite::ops
