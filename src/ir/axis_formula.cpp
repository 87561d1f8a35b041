#include "ir/axis_formula.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>
#include <limits>

#include "ir/graph.h"

namespace onnx_rewrite {
namespace {

constexpr double kNoNumber = std::numeric_limits<double>::quiet_NaN();
constexpr double kLargestSize = 0x1p31;
/// It also bounds the depth of the recursion.
constexpr size_t kMaxLength = 200;

size_t word_length(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return static_cast<size_t>(std::ranges::find_if_not(text, is_letter) - text.begin());
}

/// Evaluates by recursive descent. Any mistake makes the result NaN.
class Calculator {
 public:
  using Lookup = std::function<double(const std::string&)>;

  Calculator(std::string_view text, Lookup lookup) : rest_(text), lookup_(std::move(lookup)) {}

  double run() {
    const double result = sum();
    return accept("") && rest_.empty() ? result : kNoNumber;
  }

 private:
  bool accept(std::string_view symbol) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  double sum() {
    double total = product();
    while (true) {
      if (accept("+")) {
        total += product();
      } else if (accept("-")) {
        total -= product();
      } else {
        return total;
      }
    }
  }

  double product() {
    double total = factor();
    while (true) {
      if (accept("*")) {
        total *= factor();
      } else if (accept("//")) {
        total = std::floor(total / factor());
      } else if (accept("/")) {
        total /= factor();
      } else {
        return total;
      }
    }
  }

  double closed(double inside) { return accept(")") ? inside : kNoNumber; }

  double factor() {
    if (accept("-")) return -factor();
    if (accept("(")) return closed(sum());
    const std::string word(rest_.substr(0, word_length(rest_)));
    rest_.remove_prefix(word.size());
    if (accept("(")) return closed(call(word));
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    const bool is_number = error == std::errc() && end == word.data() + word.size();
    return is_number ? static_cast<double>(number) : lookup_(word);
  }

  double call(const std::string& function) {
    const double first = sum();
    if (function == "floor") return std::floor(first);
    if (function == "ceil" || function == "ceiling") return std::ceil(first);
    const double second = accept(",") ? sum() : kNoNumber;
    if (std::isnan(first + second)) return kNoNumber;
    if (function == "min" || function == "Min") return std::min(first, second);
    return function == "max" || function == "Max" ? std::max(first, second) : kNoNumber;
  }

  std::string_view rest_;
  Lookup lookup_;
};

/// Releases of Optimum wrote "past_length + 1" for a mask that also covers all "length" new tokens.
std::string as_meant(const std::string& name, const std::set<std::string>& known) {
  constexpr std::string_view kPast = "past_";
  constexpr std::string_view kStep = " + 1";
  if (!name.starts_with(kPast) || !name.ends_with(kStep)) return name;
  const std::string past = name.substr(0, name.size() - kStep.size());
  const std::string fresh = past.substr(std::min(kPast.size(), past.size()));
  return known.contains(fresh) ? past + " + " + fresh : name;
}

}  // namespace

std::optional<AxisFormula> AxisFormula::read(const std::string& name,
                                             const std::set<std::string>& known) {
  if (word_length(name) == name.size() || name.size() > kMaxLength) return std::nullopt;
  AxisFormula formula;
  formula.text_ = as_meant(name, known);
  const auto note = [&](const std::string& word) {
    formula.names_.insert(word);
    // Unequal, so that no difference of two names comes to 0.
    return known.contains(word) ? 1024.0 * static_cast<double>(formula.names_.size()) : kNoNumber;
  };
  if (std::isnan(Calculator(formula.text_, note).run()) || formula.names_.empty()) {
    return std::nullopt;
  }
  return formula;
}

std::optional<int64_t> AxisFormula::evaluate(const SizesByName& sizes) const {
  const auto size_of = [&](const std::string& word) {
    const auto found = sizes.find(word);
    return found != sizes.end() ? static_cast<double>(found->second) : kNoNumber;
  };
  const double size = Calculator(text_, size_of).run();
  if (std::isnan(size) || size < 0 || size >= kLargestSize) return std::nullopt;
  return static_cast<int64_t>(size);
}

std::string AxisFormula::with(const SizesByName& sizes) const {
  std::string text;
  for (std::string_view rest = text_; !rest.empty();) {
    const std::string word(rest.substr(0, std::max<size_t>(word_length(rest), 1)));
    const auto found = sizes.find(word);
    text += found != sizes.end() ? std::to_string(found->second) : word;
    rest.remove_prefix(word.size());
  }
  return text;
}

std::set<std::string> input_axis_names(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : graph.inputs()) {
    for (const Axis& axis : input->declared.shape.value_or(std::vector<Axis>())) {
      if (axis.has_meaningful_name()) names.insert(axis.name);
    }
  }
  return names;
}

}  // namespace onnx_rewrite
