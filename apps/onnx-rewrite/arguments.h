#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/tensor.h"
#include "ir/type.h"

namespace onnx_rewrite::app {

// `flag` is for the message of the Error that these throw.

/// The name is empty if the argument gives none.
template <typename T>
struct Named {
  std::string name;
  T value;
};

/// "image:1,3,H,W". Names may hold colons.
Named<std::vector<Axis>> parse_shape(std::string_view flag, std::string_view argument);
/// "image:1,3,224,224"
Named<Ints> parse_sizes(std::string_view flag, std::string_view argument);
/// "batch=1"
Named<int64_t> parse_dim(std::string_view flag, std::string_view argument);
/// "audio:-1,1"
Named<std::pair<double, double>> parse_range(std::string_view flag, std::string_view argument);
/// "image:cat.npy". Both parts may hold colons, so the cut is where the rest names a file.
Named<std::string> parse_named_file(std::string_view flag, std::string_view argument);

}  // namespace onnx_rewrite::app
