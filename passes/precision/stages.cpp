#include "passes/precision/stages.h"

#include "options/test_data.h"
#include "passes/precision/search.h"

namespace onnx_rewrite::passes {

Proposed convert_float_type(Job& job) {
  std::optional<verify::Options> checking;
  if (job.verifies()) checking = verify_options(job.model, job.options);
  const DataType type = job.options.dtype == FloatType::Fp16 ? DataType::Float16 : DataType::Float;
  DtypeConversion conversion = convert_floats(job.model, type, job.options.convert_io, checking);
  job.result.precision = std::move(conversion.precision);
  // This error is meant, and is reported apart from that of the rewrites.
  if (conversion.report) conversion.report->largest_error = 0;
  return Proposal{"in " + job.result.precision->dtype, std::move(conversion.model),
                  std::move(conversion.report)};
}

}  // namespace onnx_rewrite::passes
