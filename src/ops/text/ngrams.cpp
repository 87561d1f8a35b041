// TfIdfVectorizer.

#include <algorithm>
#include <map>

#include "ir/error.h"
#include "ops/families.h"
#include "ops/operands.h"

namespace onnx_rewrite::ops {
namespace {

struct Tokens {
  Ints pool;
  Ints text;
};

/// Strings become numbers, and those that the pool lacks all become the same one.
Tokens read_tokens(const Node& node, const Tensor& input) {
  if (input.type() != DataType::String) {
    return {node.get<Ints>("pool_int64s"), integers_of(input, "the input")};
  }
  Tokens tokens;
  std::map<std::string_view, int64_t> numbers;
  for (const std::string& word : node.get<Strings>("pool_strings")) {
    tokens.pool.push_back(numbers.emplace(word, std::ssize(numbers)).first->second);
  }
  for (const std::string& word : input.strings()) {
    const auto found = numbers.find(word);
    tokens.text.push_back(found != numbers.end() ? found->second : -1);
  }
  return tokens;
}

class GramCounter {
 public:
  GramCounter(const Node& node, const Ints& pool)
      : shortest_(node.get<int64_t>("min_gram_length")),
        longest_(node.get<int64_t>("max_gram_length")),
        max_skip_(node.get<int64_t>("max_skip_count")) {
    if (shortest_ < 1 || longest_ < shortest_ || max_skip_ < 0) {
      fail("gram lengths [{}, {}] or skip count {} are invalid", shortest_, longest_, max_skip_);
    }
    Ints starts = node.get<Ints>("ngram_counts");
    longest_ = std::min(longest_, std::ssize(starts));
    starts.push_back(std::ssize(pool));
    if (starts.front() < 0 || !std::ranges::is_sorted(starts))
      fail("ngram_counts are out of order");
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length) {
        grams_.emplace(Ints(pool.begin() + at, pool.begin() + at + length), size_++);
      }
    }
  }

  size_t size() const { return size_; }

  /// How often each gram of the pool occurs.
  Ints count(std::span<const int64_t> text) const {
    Ints counts(size_);
    for (int64_t skip = 0; skip <= std::min(max_skip_, std::ssize(text)); ++skip) {
      // A single token has nothing to skip, and counts only once.
      const int64_t shortest = std::max<int64_t>(shortest_, skip > 0 ? 2 : 1);
      for (size_t start = 0; start < text.size(); ++start) {
        Ints gram;
        for (size_t at = start; at < text.size() && std::ssize(gram) < longest_; at += skip + 1) {
          gram.push_back(text[at]);
          const auto found = grams_.find(gram);
          if (found != grams_.end() && std::ssize(gram) >= shortest) ++counts[found->second];
        }
      }
    }
    return counts;
  }

 private:
  int64_t shortest_;
  int64_t longest_;
  int64_t max_skip_;
  size_t size_ = 0;
  std::map<Ints, size_t> grams_;
};

Data run_tf_idf_vectorizer(const Call& call) {
  const Node& node = call.node;
  const Tensor& input = call.tensor(0);
  if (input.rank() != 1) require_rank(input, 2, "the input");
  enum class Mode : uint8_t { Tf, Idf, TfIdf };
  const auto mode = option<Mode>(node, "mode", "", {"TF", "IDF", "TFIDF"});
  const Tokens tokens = read_tokens(node, input);
  const GramCounter counter(node, tokens.pool);
  const auto& columns = node.get<Ints>("ngram_indexes");
  const auto weights = node.get<Floats>("weights", Floats(columns.size(), 1));
  if (columns.empty() || columns.size() < counter.size() || weights.size() != columns.size() ||
      std::ranges::min(columns) < 0) {
    fail("ngram_indexes and weights do not fit the {} grams of the pool", counter.size());
  }

  const int64_t length = input.sizes().back();
  const int64_t width = add_sizes(std::ranges::max(columns), 1);
  Ints sizes(input.sizes().begin(), input.sizes().end() - 1);
  sizes.push_back(width);
  Tensor result = Tensor::zeros(DataType::Float, sizes);
  for (int64_t row = 0; row * length < input.count(); ++row) {
    const Ints counts = counter.count(std::span(tokens.text).subspan(row * length, length));
    for (size_t gram = 0; gram < counts.size(); ++gram) {
      const int64_t count = mode == Mode::Idf ? std::min<int64_t>(counts[gram], 1) : counts[gram];
      result.mutable_data<float>()[(row * width) + columns[gram]] +=
          static_cast<float>(count) * (mode == Mode::Tf ? 1 : weights[gram]);
    }
  }
  return {result};
}

}  // namespace

std::vector<OpDef> ngram_kernels() {
  return {{"TfIdfVectorizer", run_tf_idf_vectorizer}};
}

}  // namespace onnx_rewrite::ops
