#pragma once

#include <cstddef>
#include <span>

#include "ir/tensor.h"

// A cell is one element in a whole number of bytes, so that one routine moves every type: narrow
// elements are unpacked, and a string is a pointer into the tensor that holds it.
namespace onnx_rewrite::ops {

/// The elements of a resident tensor.
class Cells {
 public:
  explicit Cells(const Tensor& tensor);

  const std::byte* at(int64_t index) const { return first_ + (index * width_); }

 private:
  Tensor storage_;
  const std::byte* first_;
  int64_t width_;
};

/// A tensor that is being filled from others of its type, which must outlive `finish`.
class CellWriter {
 public:
  CellWriter(DataType type, Ints sizes);

  int64_t count() const { return storage_.count(); }

  /// Sets every element to zero, or to the empty string.
  void clear();
  void copy(int64_t to, const Cells& source, int64_t from, int64_t count = 1);
  /// Reads every `stride`th cell. A stride of 0 repeats one cell.
  void copy_every(int64_t stride, int64_t to, const Cells& source, int64_t from, int64_t count);
  /// Fills `rows` rows of `columns` cells, `row_stride` apart, from columns that lie in the source
  /// one cell after the other, `column_stride` apart.
  struct Block {
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    int64_t column_stride;
  };
  void copy_transposed(int64_t to, const Cells& source, int64_t from, const Block& block);
  /// Reads the cells at `from + offset`, and the first of `fill` for a negative offset.
  void copy_picked(int64_t to, const Cells& source, int64_t from, std::span<const int64_t> offsets,
                   const Cells& fill);
  Tensor finish();

 private:
  std::byte* at(int64_t index) { return first_ + (index * width_); }

  DataType type_;
  Tensor storage_;
  std::byte* first_;
  int64_t width_;
};

/// A scalar zero, or the empty string.
Tensor zero_of(DataType type);
/// Throws Unsupported if a tensor of so many strings and characters would exhaust memory.
void check_string_budget(int64_t strings, size_t characters);

}  // namespace onnx_rewrite::ops
