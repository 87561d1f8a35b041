#pragma once

#include <cstdint>
#include <functional>

namespace onnx_rewrite::ops::numeric {

/// A view of a matrix whose stored rows lie `stride` elements apart.
template <typename T>
struct Matrix {
  const T* data;
  int64_t stride;
  /// Whether the stored rows are the matrix's columns.
  bool transposed = false;

  /// The part from this row and column on.
  Matrix from(int64_t row, int64_t column) const {
    return {data + (transposed ? (column * stride) + row : (row * stride) + column), stride,
            transposed};
  }
};

/// [rows, depth] times [depth, columns].
struct ProductSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// Sets c to a * b, or adds that to it, on the calling thread. For float, double and uint64_t.
/// Floats that hold whole numbers from -255 to 255 may instead have exact sums of uint32_t, which
/// wrap.
template <typename T, typename Sum = T>
void gemm(ProductSizes sizes, Matrix<T> a, Matrix<T> b, Sum* c, int64_t c_stride,
          bool accumulate = false);

/// The side of equal tiles of at most `limit`, rounded up to suit vector registers.
int64_t tile_side(int64_t size, int64_t limit);

/// A part of the result of one product among several.
struct Tile {
  int64_t product;
  int64_t row;
  int64_t column;
  ProductSizes sizes;
};

/// Visits, in parallel, tiles that cover the results of `products` products of these sizes. The
/// tiles depend on nothing else, so neither do the results.
void for_each_tile(int64_t products, ProductSizes sizes,
                   const std::function<void(const Tile&)>& visit);

/// `gemm` on all threads, into a dense result.
template <typename T>
void parallel_gemm(ProductSizes sizes, Matrix<T> a, Matrix<T> b, T* c, bool accumulate = false) {
  for_each_tile(1, sizes, [&](const Tile& tile) {
    gemm(tile.sizes, a.from(tile.row, 0), b.from(0, tile.column),
         c + (tile.row * sizes.columns) + tile.column, sizes.columns, accumulate);
  });
}

}  // namespace onnx_rewrite::ops::numeric
