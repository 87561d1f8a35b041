// Operators that make a tensor from attributes and a few numbers.

#include <algorithm>
#include <cmath>

#include "ir/error.h"
#include "ops/convert.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

Data run_constant(const Call& call) {
  const Node& node = call.node;
  if (const auto* value = node.find<Tensor>("value")) return {*value};
  if (const auto* value = node.find<int64_t>("value_int")) return {Tensor::scalar(*value)};
  if (const auto* value = node.find<Ints>("value_ints")) return {Tensor::list(*value)};
  if (const auto* value = node.find<float>("value_float")) return {Tensor::scalar(*value)};
  if (const auto* value = node.find<Floats>("value_floats")) return {Tensor::list(*value)};
  if (const auto* value = node.find<std::string>("value_string")) {
    return {Tensor::of_strings({}, {*value})};
  }
  if (const auto* value = node.find<Strings>("value_strings")) {
    return {Tensor::of_strings({std::ssize(*value)}, *value)};
  }
  unsupported(node, "it has no dense value");
}

Data run_constant_of_shape(const Call& call) {
  const auto value = call.node.get<Tensor>("value", Tensor::scalar(0.0F));
  require_single(value, "value");
  return {filled_with(value, integer_list(call.tensor(0), "shape"))};
}

Tensor integer_range(int64_t start, int64_t limit, int64_t delta) {
  // Unsigned arithmetic holds the distance between any two bounds.
  const auto first = static_cast<uint64_t>(start);
  const auto last = static_cast<uint64_t>(limit);
  const auto step = static_cast<uint64_t>(delta);
  uint64_t count = 0;
  if (delta > 0 && limit > start) count = ((last - first - 1) / step) + 1;
  if (delta < 0 && limit < start) count = ((first - last - 1) / -step) + 1;
  Tensor result = Tensor::uninitialized(DataType::Int64, {size_from(static_cast<double>(count))});
  uint64_t next = first;
  for (uint64_t& element : result.mutable_data<uint64_t>()) {
    element = next;
    next += step;
  }
  return result;
}

template <typename T>
Tensor float_range(T start, T limit, T delta) {
  const double count = std::ceil((static_cast<double>(limit) - start) / delta);
  Tensor result = Tensor::uninitialized(data_type_of<T>(), {size_from(std::max(count, 0.0))});
  int64_t index = 0;
  for (T& element : result.mutable_data<T>()) element = start + (static_cast<T>(index++) * delta);
  return result;
}

Data run_range(const Call& call) {
  const DataType type = call.tensor(0).type();
  require_same_type(call.tensor(0), call.tensor(1));
  require_same_type(call.tensor(0), call.tensor(2));
  const double start = single_number(call.tensor(0), "start");
  const double limit = single_number(call.tensor(1), "limit");
  const double delta = single_number(call.tensor(2), "delta");
  if (delta == 0) fail("delta is 0");
  if (is_integer(type)) {
    const auto exact = [&](size_t index) { return to_ints(call.tensor(index)).front(); };
    return {convert(integer_range(exact(0), exact(1), exact(2)), type)};
  }
  const DataType precision =
      bits_of(type) < 32 ? type_attribute(call.node, "stash_type", DataType::Float) : type;
  if (precision == DataType::Double) return {convert(float_range(start, limit, delta), type)};
  return {convert(
      float_range(static_cast<float>(start), static_cast<float>(limit), static_cast<float>(delta)),
      type)};
}

Data run_eye_like(const Call& call) {
  const Tensor& input = call.tensor(0);
  require_rank(input, 2, "the input");
  const DataType type = type_attribute(call.node, "dtype", input.type());
  const int64_t rows = input.sizes()[0];
  const int64_t columns = input.sizes()[1];
  const int64_t shift = std::clamp(call.node.get<int64_t>("k", 0), -rows, columns);
  const Tensor one = convert(Tensor::scalar(1.0F), type);
  const Cells ones(one);
  CellWriter result(type, input.sizes());
  result.clear();
  for (int64_t row = std::max<int64_t>(0, -shift); row < std::min(rows, columns - shift); ++row) {
    result.copy((row * columns) + row + shift, ones, 0);
  }
  return {result.finish()};
}

Data run_one_hot(const Call& call) {
  const Tensor& indices = call.tensor(0);
  const int64_t depth = size_from(single_number(call.tensor(1), "depth"));
  const Tensor& values = call.tensor(2);
  if (values.count() != 2) fail("values must be [off, on], but is {}", describe(values));
  const size_t axis = resolve_axis(call.node.get<int64_t>("axis", -1), indices.rank() + 1);
  Ints sizes = indices.sizes();
  sizes.insert(sizes.begin() + static_cast<ptrdiff_t>(axis), depth);

  const Cells off_on(values);
  CellWriter result(values.type(), sizes);
  result.copy_every(0, 0, off_on, 0, result.count());
  const int64_t inner = AxisView(sizes, axis).inner;
  const Ints classes = to_ints(indices);
  for (int64_t at = 0; at < indices.count(); ++at) {
    const int64_t hot =
        classes[at] < 0 && call.node.opset >= 11 ? classes[at] + depth : classes[at];
    if (hot < 0 || hot >= depth) continue;
    result.copy((((at / inner * depth) + hot) * inner) + (at % inner), off_on, 1);
  }
  return {result.finish()};
}

}  // namespace

std::vector<OpDef> generator_kernels() {
  return {
      {"Constant", run_constant},
      {"ConstantOfShape", run_constant_of_shape},
      {"Range", run_range},
      {.op_type = "EyeLike", .run = run_eye_like, .takes_deferred = true},
      {"OneHot", run_one_hot},
  };
}

}  // namespace onnx_rewrite::ops
