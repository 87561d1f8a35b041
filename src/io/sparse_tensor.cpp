#include "io/sparse_tensor.h"

#include "io/proto.h"

namespace onnx_rewrite::io {
namespace {

std::optional<SparseTensor> take_parts(onnx::SparseTensorProto& proto) {
  if (!is_readable(proto.values())) return std::nullopt;
  TensorStore store;
  return SparseTensor{
      {proto.dims().begin(), proto.dims().end()},
      proto.has_indices() ? take_tensor(*proto.mutable_indices(), store) : Tensor::list(Ints{}),
      take_tensor(*proto.mutable_values(), store)};
}

}  // namespace

std::optional<SparseTensor> sparse_tensor_in(const Value& value) {
  auto holder = parse_extras<onnx::GraphProto>(value.extras);
  if (holder.sparse_initializer().empty()) return std::nullopt;
  return take_parts(*holder.mutable_sparse_initializer(0));
}

std::optional<SparseTensor> sparse_tensor_in(const Attribute& attribute) {
  auto proto = parse_extras<onnx::AttributeProto>(attribute.extras);
  if (!proto.has_sparse_tensor()) return std::nullopt;
  return take_parts(*proto.mutable_sparse_tensor());
}

}  // namespace onnx_rewrite::io
