#include "options/arguments.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <optional>
#include <ranges>

#include "support/error.h"

namespace onnx_rewrite {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  const auto size = parse_number<int64_t>(text);
  return size >= 0 ? size : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool is_identifier(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && (text.front() < '0' || text.front() > '9') &&
         std::ranges::all_of(text, is_word);
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

int64_t parse_bytes(std::string_view flag, std::string_view argument) {
  constexpr std::string_view kPrefixes = "kmgtpe";
  constexpr double kLargest = 1e18;
  std::string text(argument.substr(0, argument.find_last_not_of(' ') + 1));
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  for (const char ending : {'b', 'i'}) {
    if (text.ends_with(ending)) text.pop_back();
  }
  const size_t power = text.empty() ? 0 : kPrefixes.find(text.back()) + 1;
  if (power > 0) text.pop_back();
  const auto number = parse_real(text);
  if (!number || *number < 0) fail("{} {}: expected a size such as 100KB", flag, argument);
  return static_cast<int64_t>(
      std::min(std::ldexp(*number, 10 * static_cast<int>(power)), kLargest));
}

Named<std::vector<Axis>> parse_shape(std::string_view flag, std::string_view argument) {
  Named<std::vector<Axis>> shape;
  std::string_view axes = argument;
  if (const size_t colon = argument.rfind(':'); colon != std::string_view::npos) {
    shape.name = argument.substr(0, colon);
    axes.remove_prefix(colon + 1);
  }
  for (const std::string& text : split(axes, ',')) {
    if (const auto size = parse_size(text)) {
      shape.value.push_back({.size = size});
    } else if (is_identifier(text)) {
      shape.value.push_back({.name = text});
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

Named<std::vector<double>> parse_numbers(std::string_view flag, std::string_view argument) {
  const size_t colon = argument.rfind(':');
  const bool is_named = colon != std::string_view::npos;
  Named<std::vector<double>> numbers = {.name =
                                            std::string(argument.substr(0, is_named ? colon : 0))};
  for (const std::string& text : split(argument.substr(is_named ? colon + 1 : 0), ',')) {
    const auto number = parse_real(text);
    if (!number) fail(R"({} {}: "{}" is not a number)", flag, argument, text);
    numbers.value.push_back(*number);
  }
  return numbers;
}

Named<std::filesystem::path> parse_named_file(std::string_view flag, std::string_view argument) {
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

}  // namespace onnx_rewrite
