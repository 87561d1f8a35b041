#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace onnx {
class ISchemaRegistry;
}  // namespace onnx

namespace onnx_rewrite::schema {

/// How libonnx's strict inference opens the errors that it has gathered in one graph.
constexpr std::string_view kErrorList = "Inference error(s): ";

/// libonnx's schemas, built on demand. Their inference refuses the nodes that would crash it, and
/// leaves its first complaint in `first_error` even where libonnx would keep quiet about it.
std::shared_ptr<const onnx::ISchemaRegistry> guarded_schemas(std::string& first_error);

}  // namespace onnx_rewrite::schema
