#include <algorithm>
#include <map>
#include <string>

#include "ops/families.h"
#include "ops/math/broadcast.h"
#include "ops/math/matmul.h"
#include "ops/math/reduce.h"
#include "ops/tensor/movement.h"

namespace onnx_rewrite::ops::numeric {
// Operands are contracted from left to right, each pair by one stacked matrix product.
namespace {

/// Letters stand for themselves. The axes of an ellipsis are -1, -2 and so on from its end.
using Labels = std::vector<int>;
using LabelSizes = std::map<int, int64_t>;

struct Term {
  Tensor tensor;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool contains(const Labels& labels, int label) {
  return std::ranges::find(labels, label) != labels.end();
}

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labels parse_labels(const Node& node, std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = text.find(kEllipsis);
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (at == ellipsis) {
      for (auto axis = static_cast<int>(ellipsis_rank); axis > 0; --axis) labels.push_back(-axis);
      at += kEllipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail(node, "{:?} is not a term of an equation", text);
    }
  }
  return labels;
}

std::vector<Term> parse_terms(const Call& call, std::string_view text) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(call.inputs)) {
    fail(call.node, "{:?} does not have a term for each of {} inputs", text, call.inputs.size());
  }
  std::vector<Term> terms;
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    const Tensor& input = typed_input(call, index, number_input(call, 0).type());
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    Labels labels = parse_labels(call.node, term, input.rank() + 3 - std::ssize(term));
    if (std::ssize(labels) != input.rank()) {
      fail(call.node, "term {:?} does not fit {}", term, describe(input));
    }
    terms.push_back({widen(input), std::move(labels)});
  }
  return terms;
}

LabelSizes sizes_by_label(const Node& node, const std::vector<Term>& terms) {
  LabelSizes sizes;
  for (const Term& term : terms) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      int64_t& size = sizes.try_emplace(term.labels[axis], 1).first->second;
      size = broadcast_sizes(node, Ints{size}, Ints{term.tensor.sizes()[axis]}).front();
    }
  }
  return sizes;
}

/// The ellipsis, then the letters that occur once, in the order of their codes.
Labels implicit_output(const std::vector<Term>& terms, const LabelSizes& sizes) {
  Labels all;
  for (const Term& term : terms) all = joined(all, term.labels);
  Labels output;
  for (const auto& [label, size] : sizes) {
    if (label < 0 || std::ranges::count(all, label) == 1) output.push_back(label);
  }
  return output;
}

Labels explicit_output(const Node& node, std::string_view text, const LabelSizes& sizes) {
  const int64_t ellipsis_rank = sizes.empty() ? 0 : -sizes.begin()->first;
  Labels output = parse_labels(node, text, ellipsis_rank);
  for (const int label : output) {
    if (!sizes.contains(label) || std::ranges::count(output, label) > 1) {
      fail(node, "output {:?} repeats a letter, or has one that no input has", text);
    }
  }
  return output;
}

Ints sizes_of(const Labels& labels, const LabelSizes& sizes) {
  Ints result;
  for (const int label : labels) result.push_back(sizes.at(label));
  return result;
}

/// The term with these axes. It takes diagonals, and repeats axes of size 1.
Tensor arranged(const Term& term, const Labels& order, const LabelSizes& sizes) {
  const Ints wanted = sizes_of(order, sizes);
  if (term.labels == order && term.tensor.sizes() == wanted) return term.tensor;
  const Ints stored = row_major_strides(term.tensor.sizes());
  Ints strides(order.size(), 0);
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    if (term.tensor.sizes()[axis] == 1) continue;
    strides[std::ranges::find(order, term.labels[axis]) - order.begin()] += stored[axis];
  }
  return copy_strided(term.tensor, wanted, strides);
}

/// The term's labels that pass the test, each once.
Labels labels_where(const Term& term, const std::function<bool(int)>& test) {
  Labels found;
  for (const int label : term.labels) {
    if (test(label) && !contains(found, label)) found.push_back(label);
  }
  return found;
}

/// Sums over the axes that are not `kept`. All of those must be the term's.
Term summed_to(const Term& term, const Labels& kept, const LabelSizes& sizes) {
  const Labels dropped = labels_where(term, [&](int label) { return !contains(kept, label); });
  const Tensor tensor = arranged(term, joined(kept, dropped), sizes);
  if (dropped.empty()) return {tensor, kept};
  const Tensor sums = reduce(tensor, axes_from(std::ssize(kept), tensor.rank()), Fold::Sum);
  return {convert(sums, tensor.type()).view_as(sizes_of(kept, sizes)), kept};
}

Term contract(const Node& node, const Term& a, const Term& b, const Labels& needed,
              const LabelSizes& sizes) {
  const auto is_shared = [&](int label) {
    return contains(a.labels, label) && contains(b.labels, label);
  };
  const auto is_own = [&](int label) { return !is_shared(label) && contains(needed, label); };
  const Labels batch = labels_where(a, [&](int x) { return is_shared(x) && contains(needed, x); });
  const Labels depth = labels_where(a, [&](int x) { return is_shared(x) && !contains(needed, x); });
  const Labels rows = labels_where(a, is_own);
  const Labels columns = labels_where(b, is_own);

  const auto count = [&](const Labels& labels) { return element_count(sizes_of(labels, sizes)); };
  const auto as_stack = [&](const Term& term, const Labels& down, const Labels& across) {
    return summed_to(term, joined(joined(batch, down), across), sizes)
        .tensor.view_as({count(batch), count(down), count(across)});
  };
  const Tensor product = matmul(node, as_stack(a, rows, depth), as_stack(b, depth, columns));
  const Labels labels = joined(joined(batch, rows), columns);
  return {product.view_as(sizes_of(labels, sizes)), labels};
}

Data run_einsum(const Call& call) {
  auto equation = call.node.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = parse_terms(call, equation.substr(0, arrow));
  const LabelSizes sizes = sizes_by_label(call.node, terms);
  const Labels output = arrow == std::string::npos
                            ? implicit_output(terms, sizes)
                            : explicit_output(call.node, equation.substr(arrow + 2), sizes);
  Term total = terms.front();
  for (size_t index = 1; index < terms.size(); ++index) {
    Labels needed = output;
    for (size_t later = index + 1; later < terms.size(); ++later) {
      needed = joined(needed, terms[later].labels);
    }
    total = contract(call.node, total, terms[index], needed, sizes);
  }
  return result_as(summed_to(total, output, sizes).tensor, call.tensor(0).type());
}

}  // namespace

std::vector<OpDef> einsum_kernels() {
  return {{"Einsum", run_einsum}};
}

}  // namespace onnx_rewrite::ops::numeric
