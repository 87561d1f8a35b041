// Moves elements whatever their type. A strided copy merges contiguous axes into long runs, and
// transposes in tiles.

#include "ops/tensor/movement.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/error.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "support/parallel.h"

namespace onnx_rewrite::ops {
namespace {

/// One loop of a strided copy.
struct Walk {
  int64_t size = 1;
  int64_t source_stride = 0;
  int64_t target_stride = 0;
};

/// Innermost first, with neighbours merged wherever the source is contiguous across them.
std::vector<Walk> merged_walks(const Ints& sizes, const Ints& strides) {
  std::vector<Walk> walks;
  int64_t target_stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] == 1) continue;
    if (!walks.empty() && strides[axis] == walks.back().source_stride * walks.back().size) {
      walks.back().size *= sizes[axis];
    } else {
      walks.push_back({sizes[axis], strides[axis], target_stride});
    }
    target_stride *= sizes[axis];
  }
  return walks;
}

bool is_identity(const Ints& positions, int64_t size) {
  if (std::ssize(positions) != size) return false;
  for (int64_t at = 0; at < size; ++at) {
    if (positions[at] != at) return false;
  }
  return true;
}

}  // namespace

Tensor copy_strided(const Tensor& source, const Ints& sizes, const Ints& strides, int64_t offset) {
  const int64_t count = element_count(sizes);
  if (count == 0) return CellWriter(source.type(), sizes).finish();
  std::vector<Walk> walks = merged_walks(sizes, strides);
  const bool in_order = walks.empty() || (walks.size() == 1 && walks[0].source_stride == 1);
  if (in_order && count == source.count()) return source.view_as(sizes);

  // A transposition goes tile by tile over the axes that are contiguous on either side.
  walks.resize(std::max<size_t>(walks.size(), 2));
  const auto contiguous =
      std::ranges::find(walks.begin() + 1, walks.end(), 1, &Walk::source_stride);
  const bool transposes = contiguous != walks.end() && walks[0].source_stride > 1;
  if (transposes) std::iter_swap(walks.begin() + 1, contiguous);
  const Walk columns = walks[0];
  const Walk rows = walks[1];
  constexpr int64_t kTile = 32;
  const int64_t bands = (rows.size + kTile - 1) / kTile;

  const Cells cells(source);
  CellWriter result(source.type(), sizes);
  const auto copy_band = [&](int64_t band) {
    int64_t from = offset;
    int64_t to = 0;
    int64_t plane = band / bands;
    for (const Walk& walk : std::span(walks).subspan(2)) {
      from += plane % walk.size * walk.source_stride;
      to += plane % walk.size * walk.target_stride;
      plane /= walk.size;
    }
    const int64_t top = band % bands * kTile;
    const int64_t height = std::min(kTile, rows.size - top);
    to += top * rows.target_stride;
    from += top * rows.source_stride;
    if (transposes) {
      result.copy_transposed(to, cells, from,
                             {height, columns.size, rows.target_stride, columns.source_stride});
      return;
    }
    for (int64_t row = 0; row < height; ++row) {
      result.copy_every(columns.source_stride, to + (row * rows.target_stride), cells,
                        from + (row * rows.source_stride), columns.size);
    }
  };
  const int64_t all_bands = count / (rows.size * columns.size) * bands;
  parallel_for(all_bands, grain_for(count / all_bands), [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) copy_band(band);
  });
  return result.finish();
}

Tensor permute_axes(const Tensor& source, const std::vector<size_t>& order) {
  const Ints source_strides = row_major_strides(source.sizes());
  Ints sizes;
  Ints strides;
  for (const size_t axis : order) {
    sizes.push_back(source.sizes()[axis]);
    strides.push_back(source_strides[axis]);
  }
  return copy_strided(source, sizes, strides);
}

Tensor filled_with(const Tensor& value, const Ints& sizes) {
  return copy_strided(value, sizes, Ints(sizes.size(), 0));
}

Tensor expand(const Tensor& source, const Ints& target) {
  const size_t rank = std::max(target.size(), source.sizes().size());
  Ints from = source.sizes();
  Ints sizes = target;
  from.insert(from.begin(), rank - from.size(), 1);
  sizes.insert(sizes.begin(), rank - sizes.size(), 1);
  Ints strides = row_major_strides(from);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (from[axis] == 1) {
      strides[axis] = 0;
    } else if (sizes[axis] == 1 || sizes[axis] == from[axis]) {
      sizes[axis] = from[axis];
    } else {
      fail("cannot expand {} to [{}]", describe(source), fmt::join(target, ","));
    }
  }
  return copy_strided(source, sizes, strides);
}

Tensor slice_axis(const Tensor& source, size_t axis, int64_t start, int64_t length) {
  const Ints strides = row_major_strides(source.sizes());
  Ints sizes = source.sizes();
  sizes[axis] = length;
  return copy_strided(source, sizes, strides, start * strides[axis]);
}

Tensor select_position(const Tensor& source, size_t axis, int64_t position) {
  Ints sizes = source.sizes();
  sizes.erase(sizes.begin() + static_cast<ptrdiff_t>(axis));
  return slice_axis(source, axis, position, 1).view_as(std::move(sizes));
}

std::vector<Tensor> split_axis(const Tensor& source, size_t axis, const Ints& lengths) {
  int64_t total = 0;
  for (const int64_t length : lengths) {
    if (length < 0) fail("sizes [{}] hold a negative one", fmt::join(lengths, ","));
    total = add_sizes(total, length);
  }
  if (total != source.sizes()[axis]) {
    fail("sizes [{}] add up to {}, but axis {} of {} has {}", fmt::join(lengths, ","), total, axis,
         describe(source), source.sizes()[axis]);
  }
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    parts.push_back(slice_axis(source, axis, start, length));
    start += length;
  }
  return parts;
}

Tensor take_positions(const Tensor& source, size_t axis, const Ints& positions) {
  Ints sizes = source.sizes();
  sizes[axis] = std::ssize(positions);
  CellWriter result(source.type(), std::move(sizes));
  if (result.count() == 0) return result.finish();

  const AxisView view(source.sizes(), axis);
  const Cells cells(source);
  int64_t to = 0;
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    if (view.inner == 1) {
      result.copy_picked(to, cells, outer * view.length, positions, cells);
      to += std::ssize(positions);
      continue;
    }
    for (const int64_t position : positions) {
      result.copy(to, cells, ((outer * view.length) + position) * view.inner, view.inner);
      to += view.inner;
    }
  }
  return result.finish();
}

Tensor concatenate(std::span<const Tensor> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Tensor& first = parts.front();
  const size_t along = resolve_axis(axis, first.rank());
  Ints sizes = first.sizes();
  sizes[along] = 0;
  for (const Tensor& part : parts) {
    require_same_type(first, part);
    if (part.rank() != first.rank()) {
      fail("{} and {} differ in rank", describe(first), describe(part));
    }
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (other != along && part.sizes()[other] != sizes[other]) {
        fail("{} and {} differ on axis {}", describe(first), describe(part), other);
      }
    }
    sizes[along] = add_sizes(sizes[along], part.sizes()[along]);
  }

  CellWriter result(first.type(), sizes);
  if (result.count() == 0) return result.finish();
  const AxisView view(sizes, along);
  int64_t start = 0;
  for (const Tensor& part : parts) {
    const Cells cells(part);
    const int64_t run = part.sizes()[along] * view.inner;
    parallel_for(part.count(), grain_for(1), [&](int64_t at, int64_t end) {
      for (int64_t outer = at / run; at < end; ++outer) {
        const int64_t count = std::min(end, (outer + 1) * run) - at;
        result.copy(start + (outer * ((view.length * view.inner) - run)) + at, cells, at, count);
        at += count;
      }
    });
    start += run;
  }
  return result.finish();
}

Tensor stack(std::span<const Tensor> parts, int64_t axis) {
  std::vector<Tensor> widened;
  widened.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (part.sizes() != parts.front().sizes()) {
      fail("{} and {} differ in shape", describe(parts.front()), describe(part));
    }
    Ints sizes = part.sizes();
    sizes.insert(sizes.begin() + static_cast<ptrdiff_t>(resolve_axis(axis, part.rank() + 1)), 1);
    widened.push_back(part.view_as(std::move(sizes)));
  }
  return concatenate(widened, axis);
}

Tensor remap_axes(const Tensor& source, const Ints& sizes, const PositionMap& source_of,
                  const Tensor& fill) {
  CellWriter result(source.type(), sizes);
  if (result.count() == 0) return result.finish();
  std::vector<Ints> tables;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Ints& table = tables.emplace_back(scratch_length(sizes[axis]));
    for (int64_t at = 0; at < sizes[axis]; ++at) table[at] = source_of(axis, at);
  }

  // Trailing axes that stay as they are move as one run.
  int64_t run = 1;
  while (!tables.empty() && is_identity(tables.back(), source.sizes()[tables.size() - 1])) {
    run *= std::ssize(tables.back());
    tables.pop_back();
  }
  if (tables.empty()) return source;
  const Ints columns = std::move(tables.back());
  tables.pop_back();

  const Ints strides = row_major_strides(source.sizes());
  const Cells cells(source);
  const Cells filler(fill);
  const int64_t row_length = std::ssize(columns) * run;
  const auto copy_row = [&](int64_t row) {
    int64_t to = row * row_length;
    int64_t from = 0;
    for (size_t axis = tables.size(); axis-- > 0; row /= sizes[axis]) {
      const int64_t position = tables[axis][row % sizes[axis]];
      if (position < 0) {
        result.copy_every(0, to, filler, 0, row_length);
        return;
      }
      from += position * strides[axis];
    }
    if (run == 1) {
      result.copy_picked(to, cells, from, columns, filler);
      return;
    }
    for (const int64_t column : columns) {
      if (column < 0) {
        result.copy_every(0, to, filler, 0, run);
      } else {
        result.copy(to, cells, from + (column * run), run);
      }
      to += run;
    }
  };
  parallel_for(result.count() / row_length, grain_for(row_length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) copy_row(row);
  });
  return result.finish();
}

}  // namespace onnx_rewrite::ops
