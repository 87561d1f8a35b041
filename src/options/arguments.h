#pragma once

#include <charconv>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/tensor.h"
#include "ir/type.h"
#include "support/error.h"

namespace onnx_rewrite {

// `flag` is for the message of the Error that these throw.

/// The name is empty if the argument gives none.
template <typename T>
struct Named {
  std::string name;
  T value;
};

/// Throws Error if the name is there already.
template <typename T, typename Map>
void add_named(std::string_view flag, Named<T> entry, Map& into) {
  if (!into.emplace(entry.name, std::move(entry.value)).second) {
    fail(R"({} is given twice for "{}")", flag, entry.name);
  }
}

/// Nothing unless the number is all of the text, but for spaces and a plus sign.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  Number number = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

std::vector<std::string> split(std::string_view text, char separator);

/// "4096", "100KB" or "1.5 GiB". The units are powers of 1024.
int64_t parse_bytes(std::string_view flag, std::string_view argument);
/// "image:1,3,H,W". Names may hold colons.
Named<std::vector<Axis>> parse_shape(std::string_view flag, std::string_view argument);
/// "image:1,3,224,224"
Named<Ints> parse_sizes(std::string_view flag, std::string_view argument);
/// "batch=1"
Named<int64_t> parse_dim(std::string_view flag, std::string_view argument);
/// "audio:-1,1"
Named<std::pair<double, double>> parse_range(std::string_view flag, std::string_view argument);
/// "image:0.5,0.5,0.5"
Named<std::vector<double>> parse_numbers(std::string_view flag, std::string_view argument);
/// "image:cat.npy". Both parts may hold colons, so the cut is where the rest names a file.
Named<std::filesystem::path> parse_named_file(std::string_view flag, std::string_view argument);

}  // namespace onnx_rewrite
