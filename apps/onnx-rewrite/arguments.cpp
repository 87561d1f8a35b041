#include "apps/onnx-rewrite/arguments.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <optional>
#include <ranges>

#include "ir/error.h"

namespace onnx_rewrite::app {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  int64_t size = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, size);
  if (error != std::errc() || end != last || size < 0) return std::nullopt;
  return size;
}

std::optional<double> parse_real(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double number = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  if (error != std::errc() || end != last || !std::isfinite(number)) return std::nullopt;
  return number;
}

bool is_identifier(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && (text.front() < '0' || text.front() > '9') &&
         std::ranges::all_of(text, is_word);
}

}  // namespace

Named<std::vector<Axis>> parse_shape(std::string_view flag, std::string_view argument) {
  Named<std::vector<Axis>> shape;
  std::string_view axes = argument;
  if (const size_t colon = argument.rfind(':'); colon != std::string_view::npos) {
    shape.name = argument.substr(0, colon);
    axes.remove_prefix(colon + 1);
  }
  for (const auto part : std::views::split(axes, ',')) {
    const std::string_view text(part.begin(), part.end());
    if (const auto size = parse_size(text)) {
      shape.value.push_back({.size = size});
    } else if (is_identifier(text)) {
      shape.value.push_back({.name = std::string(text)});
    } else {
      fail(R"({} {}: "{}" is neither a size nor a name)", flag, argument, text);
    }
  }
  return shape;
}

Named<Ints> parse_sizes(std::string_view flag, std::string_view argument) {
  const auto shape = parse_shape(flag, argument);
  Named<Ints> sizes = {.name = shape.name};
  for (const Axis& axis : shape.value) {
    if (!axis.size) fail(R"({} {}: "{}" is not a size)", flag, argument, axis.name);
    sizes.value.push_back(*axis.size);
  }
  return sizes;
}

Named<int64_t> parse_dim(std::string_view flag, std::string_view argument) {
  const size_t cut = argument.rfind('=');
  if (cut != std::string_view::npos && cut > 0) {
    if (const auto size = parse_size(argument.substr(cut + 1))) {
      return {std::string(argument.substr(0, cut)), *size};
    }
  }
  fail("{} {}: expected NAME=SIZE", flag, argument);
}

Named<std::pair<double, double>> parse_range(std::string_view flag, std::string_view argument) {
  const size_t colon = argument.rfind(':');
  const bool is_named = colon != std::string_view::npos;
  const std::string_view ends = argument.substr(is_named ? colon + 1 : 0);
  const size_t comma = std::min(ends.find(','), ends.size());
  const auto low = parse_real(ends.substr(0, comma));
  const auto high = parse_real(ends.substr(std::min(comma + 1, ends.size())));
  if (!low || !high) fail("{} {}: expected NAME:LOW,HIGH", flag, argument);
  if (*low > *high) fail("{} {}: the lower end comes first", flag, argument);
  return {std::string(argument.substr(0, is_named ? colon : 0)), {*low, *high}};
}

Named<std::string> parse_named_file(std::string_view flag, std::string_view argument) {
  std::error_code ignored;
  for (size_t colon = argument.find(':'); colon != std::string_view::npos;
       colon = argument.find(':', colon + 1)) {
    const std::string_view file = argument.substr(colon + 1);
    if (std::filesystem::exists(file, ignored)) {
      return {std::string(argument.substr(0, colon)), std::string(file)};
    }
  }
  if (std::filesystem::exists(argument, ignored)) return {{}, std::string(argument)};
  fail("{} {}: no such file", flag, argument);
}

}  // namespace onnx_rewrite::app
