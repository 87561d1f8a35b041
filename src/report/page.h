#pragma once

#include <string>

#include "report/diff_result.h"
#include "report/rewrite_result.h"

namespace onnx_rewrite::report {

// Each gives one HTML page that needs nothing else.
std::string to_html(const DiffResult& result);
std::string to_html(const RewriteResult& result);

}  // namespace onnx_rewrite::report
