// Operators that read elements at given indices.

#include "ir/error.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/tensor/cells.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops {
namespace {

/// Whether to read single rows of a table that is not in memory, as for a few embeddings.
bool prefers_reading_rows(const Tensor& table, size_t axis, int64_t rows) {
  // A read costs about as much as loading this many bytes.
  constexpr int64_t kCostOfRead = 8 << 10;
  return table.source() && table.source()->reads_parts() && axis == 0 &&
         bits_of(table.type()) % 8 == 0 && rows < table.sizes()[0] &&
         rows <= static_cast<int64_t>(table.byte_size()) / kCostOfRead;
}

Tensor read_rows(const Tensor& table, const Ints& rows, Ints sizes) {
  Tensor result = Tensor::uninitialized(table.type(), std::move(sizes));
  const size_t row_bytes = table.byte_size() / table.sizes()[0];
  for (size_t at = 0; at < rows.size(); ++at) {
    table.source()->read(rows[at] * row_bytes,
                         result.mutable_bytes().subspan(at * row_bytes, row_bytes));
  }
  return result;
}

Data run_gather(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Tensor& indices = call.tensor(1);
  const size_t axis = resolve_axis(call.node.get<int64_t>("axis", 0), data.rank());
  Ints positions = integers_of(indices, "indices");
  for (int64_t& position : positions) position = resolve_index(position, data.sizes()[axis]);

  Ints sizes = data.sizes();
  const auto place = sizes.erase(sizes.begin() + static_cast<ptrdiff_t>(axis));
  sizes.insert(place, indices.sizes().begin(), indices.sizes().end());
  if (prefers_reading_rows(data, axis, indices.count())) {
    return {read_rows(data, positions, std::move(sizes))};
  }
  return {take_positions(data.load(), axis, positions).view_as(std::move(sizes))};
}

Tensor gather(const Tensor& data, const Selection& selection) {
  const Cells cells(data);
  CellWriter result(data.type(), selection.sizes);
  int64_t to = 0;
  for (const int64_t offset : selection.offsets) {
    result.copy(to, cells, offset, selection.run);
    to += selection.run;
  }
  return result.finish();
}

Data run_gather_elements(const Call& call) {
  const Tensor& data = call.tensor(0);
  return {gather(data, select_elements(data, call.tensor(1), call.node.get<int64_t>("axis", 0)))};
}

Data run_gather_nd(const Call& call) {
  const Tensor& data = call.tensor(0);
  const auto batch_dims = call.node.get<int64_t>("batch_dims", 0);
  return {gather(data, select_slices(data, call.tensor(1), batch_dims))};
}

Data run_compress(const Call& call) {
  const auto* axis_given = call.node.find<int64_t>("axis");
  const Tensor& input = call.tensor(0);
  const Tensor data = axis_given != nullptr ? input : input.view_as({input.count()});
  const size_t axis = resolve_axis(axis_given != nullptr ? *axis_given : 0, data.rank());
  const Tensor& condition = call.tensor(1);
  if (condition.type() != DataType::Bool || condition.rank() != 1) {
    fail("the condition must be a list of bools, but is {}", describe(condition));
  }
  const std::span<const uint8_t> keep = condition.data<uint8_t>();
  Ints positions;
  for (int64_t at = 0; at < condition.count(); ++at) {
    if (keep[at] != 0) positions.push_back(resolve_index(at, data.sizes()[axis]));
  }
  return {take_positions(data, axis, positions)};
}

}  // namespace

std::vector<OpDef> gather_kernels() {
  return {
      {.op_type = "Gather", .run = run_gather, .takes_deferred = true},
      {"GatherElements", run_gather_elements},
      {"GatherND", run_gather_nd},
      {"Compress", run_compress},
  };
}

}  // namespace onnx_rewrite::ops
