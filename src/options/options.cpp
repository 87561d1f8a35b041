#include "options/options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "options/arguments.h"
#include "support/error.h"

namespace onnx_rewrite {
namespace {

constexpr int kMaxThreads = 1024;

/// Reads the text of one mention into a member, by that member's type.
class TextReader {
 public:
  TextReader(const OptionRow& row, std::string_view label, std::string_view text)
      : row_(row), label_(label), text_(text) {}

  static void read(bool& into) { into = true; }
  void read(Paths& into) const { into.emplace_back(text_); }
  void read(Samples& into) const { into.emplace_back(std::filesystem::path(text_)); }
  void read(ByteCount& into) const { into = parse_bytes(label_, text_); }
  void read(uint64_t& into) const { into = number<uint64_t>("a whole number of at least 0"); }
  void read(std::optional<int>& into) const { into = number<int>("a whole number"); }
  void read(NamedShapes& into) const { add_named(label_, parse_shape(label_, text_), into); }
  void read(NamedStaticShapes& into) const { add_named(label_, parse_sizes(label_, text_), into); }
  void read(NamedSizes& into) const { add_named(label_, parse_dim(label_, text_), into); }
  void read(NamedRanges& into) const { add_named(label_, parse_range(label_, text_), into); }
  void read(NamedData& into) const { add_named(label_, parse_named_file(label_, text_), into); }
  void read(NamedNumbers& into) const { add_named(label_, parse_numbers(label_, text_), into); }
  void read(NamedTexts& into) const { add_named(label_, named_text(), into); }
  void read(NamedValues& into) const { add_named(label_, named_text(), into); }

  void read(std::string& into) const {
    // An unset shell variable must not pass for a model that was confirmed.
    if (text_.empty() && row_.name == "runtime") reject("a runtime's name or a command");
    into = text_;
  }

  void read(Strings& into) const {
    if (!row_.syntax.ends_with(",...")) {
      into.emplace_back(text_);
      return;
    }
    if (text_.empty() && row_.name == "passes") reject("the name of a pass or rule");
    std::ranges::copy_if(split(text_, ','), back_inserter(into), std::not_fn(&std::string::empty));
  }

  void read(ThreadCount& into) const {
    constexpr std::string_view kExpected = "a number from 1 to 1024";
    into = number<int>(kExpected);
    // In the libraries, 0 is the way to spell the default.
    if (into < (label_.starts_with('-') ? 1 : 0) || into > kMaxThreads) reject(kExpected);
  }

  void read(std::optional<double>& into) const {
    into = parse_number<double>(text_);
    if (!into || !std::isfinite(*into) || *into < 0) reject("a number of at least 0");
  }

  template <typename Enum>
    requires std::is_enum_v<Enum>
  void read(Enum& into) const {
    const std::string_view listed =
        row_.may_be_bare() ? row_.syntax.substr(2, row_.syntax.size() - 3) : row_.syntax;
    const Strings words = split(listed, '|');
    const auto found = std::ranges::find(words, text_);
    if (found == words.end()) reject(fmt::format("one of {}", fmt::join(words, ", ")));
    into = static_cast<Enum>(found - words.begin());
  }

  template <typename Enum>
  void read(std::optional<Enum>& into) const {
    read(into.emplace());
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail("{} {}: expected {}", label_, text_, expected);
  }

  /// A value after "=" may hold anything, and a name before ":" may.
  Named<std::string> named_text() const {
    const bool is_equation = row_.syntax.find('=') != std::string_view::npos;
    const size_t cut = is_equation ? text_.find('=') : text_.rfind(':');
    if (cut == std::string_view::npos) {
      if (is_equation) reject(row_.syntax);
      return {{}, std::string(text_)};
    }
    return {std::string(text_.substr(0, cut)), std::string(text_.substr(cut + 1))};
  }

  template <typename Number>
  Number number(std::string_view expected) const {
    const std::optional<Number> found = parse_number<Number>(text_);
    if (!found) reject(expected);
    return *found;
  }

  const OptionRow& row_;
  std::string_view label_;
  std::string_view text_;
};

}  // namespace

bool OptionRow::is_repeatable() const {
  const auto is_container = []<typename T>(T Options::*) {
    return std::ranges::sized_range<T> && !std::is_same_v<T, std::string>;
  };
  return std::visit(is_container, member);
}

std::span<const OptionRow> option_rows() {
  static const std::vector<OptionRow> kRows = [] {
    std::vector<OptionRow> rows;
    std::string_view group;
#define GROUP(title) group = title;
#define OPTION(type, name, ...) rows.push_back({group, #name, __VA_ARGS__, &Options::name});
#include "options/options.def"
#undef OPTION
#undef GROUP
    return rows;
  }();
  return kRows;
}

const OptionRow* find_option(std::string_view name) {
  const auto found = std::ranges::find(option_rows(), name, &OptionRow::name);
  return found != option_rows().end() ? &*found : nullptr;
}

void set_option(Options& options, const OptionRow& row, std::string_view label,
                std::string_view text) {
  std::visit([&](auto member) { TextReader(row, label, text).read(options.*member); }, row.member);
}

}  // namespace onnx_rewrite
