#pragma once

#include <string_view>

namespace onnx {
class OpSchema;
}  // namespace onnx

namespace onnx_rewrite::schema {

/// Null if the operator is unknown, absent or deprecated at that opset. The result lives forever.
const onnx::OpSchema* libonnx_schema(std::string_view op_type, int opset, std::string_view domain);

}  // namespace onnx_rewrite::schema
