#pragma once

#include <map>
#include <string>

#include "ir/model.h"

namespace onnx_rewrite::io {

/// Those among domain, model_version, doc_string, graph_name and graph_doc_string that are set.
std::map<std::string, std::string> model_notes(const Model& model);

}  // namespace onnx_rewrite::io
