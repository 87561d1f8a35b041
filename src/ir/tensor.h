#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/data_type.h"

namespace onnx_rewrite {

using Ints = std::vector<int64_t>;
/// Shared bytes, aligned for their element type.
using Bytes = std::shared_ptr<std::byte>;

/// Throws Error if a size is negative or the product overflows.
int64_t element_count(std::span<const int64_t> sizes);
/// Elements narrower than a byte are packed, as in TensorProto.raw_data.
size_t byte_count(DataType type, int64_t elements);

/// Bytes that are not in memory: a slice of a file, or a recipe over other tensors.
class TensorSource {
 public:
  virtual ~TensorSource() = default;
  /// The memory is given back when the last copy of the result is dropped.
  virtual Bytes load() const = 0;
  /// Copies a part. A file does that without loading the rest.
  virtual void read(size_t offset, std::span<std::byte> into) const;
  /// Whether reading small parts is much cheaper than loading the whole.
  virtual bool reads_parts() const { return false; }
};

/// A type, sizes and a shared view of elements. Copies are cheap and never copy the elements.
/// A tensor is *resident* or *deferred*; only a resident one gives access to its elements.
class Tensor {
 public:
  /// Tensors up to this size are always resident.
  static constexpr size_t kResidentBytes = 4096;
  /// No single tensor that we allocate is larger; asking for more throws Unsupported.
  static constexpr size_t kMaxBytes = size_t{16} << 30;

  Tensor() = default;
  static Tensor uninitialized(DataType type, Ints sizes);
  static Tensor zeros(DataType type, Ints sizes);
  static Tensor resident(DataType type, Ints sizes, Bytes bytes);
  static Tensor deferred(DataType type, Ints sizes, std::shared_ptr<const TensorSource> source);
  static Tensor of_strings(Ints sizes, std::vector<std::string> strings);

  template <typename T>
  static Tensor of(Ints sizes, const std::vector<T>& values) {
    Tensor tensor = uninitialized(data_type_of<T>(), std::move(sizes));
    tensor.expect_count(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>().begin());
    return tensor;
  }
  template <typename T>
  static Tensor list(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }
  template <typename T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }

  DataType type() const { return type_; }
  const Ints& sizes() const { return sizes_; }
  int64_t rank() const { return static_cast<int64_t>(sizes_.size()); }
  int64_t count() const { return count_; }
  size_t byte_size() const { return byte_count(type_, count_); }

  /// Null if the tensor is resident.
  const std::shared_ptr<const TensorSource>& source() const { return source_; }
  /// This tensor if it is resident, else a resident one that lives as long as the result does.
  Tensor load() const;
  /// The same elements under other sizes; a deferred tensor stays deferred.
  Tensor view_as(Ints sizes) const;
  /// Whether both are views of the very same elements, which implies equal bytes.
  bool shares_storage_with(const Tensor& other) const;

  std::span<const std::byte> bytes() const { return {address(), byte_size()}; }
  const std::vector<std::string>& strings() const;
  /// `T` must have the element's width: uint16_t reads the bits of a float16.
  template <typename T>
  std::span<const T> data() const {
    return {reinterpret_cast<const T*>(address(sizeof(T))), static_cast<size_t>(count_)};
  }

  /// For filling a tensor that has just been allocated.
  std::span<std::byte> mutable_bytes() { return {address(), byte_size()}; }
  template <typename T>
  std::span<T> mutable_data() {
    return {reinterpret_cast<T*>(address(sizeof(T))), static_cast<size_t>(count_)};
  }

 private:
  Tensor(DataType type, Ints sizes);
  void expect_count(size_t count) const;
  std::byte* address() const;
  std::byte* address(size_t element_bytes) const;

  DataType type_ = DataType::Undefined;
  Ints sizes_;
  int64_t count_ = 0;
  Bytes bytes_;
  std::shared_ptr<const TensorSource> source_;
  std::shared_ptr<const std::vector<std::string>> strings_;
};

/// Same type, sizes and bytes: 0.0 differs from -0.0, and a NaN equals itself. Loads if it must.
bool identical(const Tensor& a, const Tensor& b);
/// "float[1,3,224,224]"
std::string describe(const Tensor& tensor);

}  // namespace onnx_rewrite
