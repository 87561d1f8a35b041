// Where the free sizes of a Reshape's data lie in its result. A Reshape keeps the order of the
// elements, so at the traced sizes each factor of the data covers a span of the running product of
// the axes, and so does each axis of the result. A free factor goes to the axis whose span holds
// its own. Equal numbers play no part, so a head count that equals the length stays.

#include <algorithm>

#include "ir/dim_equality.h"
#include "passes/axes/size_flow.h"

namespace onnx_rewrite::passes::freeing {
namespace {

bool divides(const Dim& divisor, const Dim& dividend) {
  return divisor != 0 && exact_quotient(dividend, divisor).has_value();
}

class ReshapeAlignment {
 public:
  /// `target` has one element for each axis of the result; a Flatten's are all -1.
  ReshapeAlignment(const Node& node, const Dims& target, SizeFlow& flow)
      : node_(node), target_(target), flow_(flow), factors_(target.size()) {
    for (const Dim& size : *flow.traced_dims(node.output()))
      bounds_.push_back(bounds_.back() * size);
    covered_ = bounds_;
  }

  /// The factors of each axis of the result.
  std::vector<Dims> run() {
    const Value& data = *node_.input(0);
    Dim start = 1;
    for (size_t axis = 0; axis < fact_of(&data).dims->size(); ++axis) {
      for (const Dim& factor : flow_.factors_of(data, axis)) {
        const Dim end = start * flow_.traced(factor);
        if (flow_.is_free(factor)) place(factor, start, end);
        start = end;
      }
    }
    for (size_t axis = 0; axis < factors_.size(); ++axis) fill_up_to(axis, bounds_[axis + 1]);
    return std::move(factors_);
  }

 private:
  [[noreturn]] void refuse_place(const Dim& size) const {
    fail(node_, "its target does not show where the size {} goes, which was {}", describe(size),
         describe(flow_.traced(size)));
  }

  void fill_up_to(size_t axis, const Dim& position) {
    const std::optional<Dim> gap = exact_quotient(position, covered_[axis]);
    if (!gap) fail(node_, "its target does not line up with its data");
    if (*gap != 1) factors_[axis].push_back(*gap);
    covered_[axis] = position;
  }

  void put(size_t axis, const Dim& size, const Dim& start, const Dim& end) {
    fill_up_to(axis, start);
    factors_[axis].push_back(size);
    covered_[axis] = end;
  }

  void place(const Dim& size, const Dim& start, const Dim& end) {
    std::vector<size_t> holders;
    for (size_t axis = 0; axis < factors_.size(); ++axis) {
      if (divides(bounds_[axis], start) && divides(end, bounds_[axis + 1])) holders.push_back(axis);
    }
    if (holders.empty()) {
      split(size, start, end);
      return;
    }
    // A size that was 1 fits between any two axes.
    if (holders.size() > 1) std::erase_if(holders, [&](size_t axis) { return !is_open(axis); });
    if (holders.size() != 1) refuse_place(size);
    put(holders.front(), size, start, end);
  }

  bool is_open(size_t axis) const { return target_[axis] == -1 || flow_.is_free(target_[axis]); }

  /// The size is cut into several axes, as into windows. One grows, and the others stay.
  void split(const Dim& size, const Dim& start, const Dim& end) {
    struct Part {
      size_t axis;
      Dim start;
      Dim end;
    };
    std::vector<Part> parts;
    Dim position = start;
    for (size_t axis = 0; axis < factors_.size() && position != end; ++axis) {
      const Dim& bound = bounds_[axis + 1];
      if (divides(bound, position)) continue;
      const Dim next = divides(end, bound) ? end : bound;
      if (!divides(position, next) || !divides(next, end)) refuse_place(size);
      parts.push_back({axis, std::exchange(position, next), next});
    }
    if (position != end || parts.empty()) refuse_place(size);

    auto growing = std::ranges::find_if(
        parts, [&](const Part& part) { return flow_.is_free(target_[part.axis]); });
    if (growing == parts.end()) {
      growing = parts.begin();
      if (target_[growing->axis] != -1) {
        const std::string first = describe(*exact_quotient(growing->end, growing->start));
        const Error doubt(
            fmt::format("{}: it cuts the size {}, which was {}, into {} parts, and "
                        "either their number or their length may be meant to grow",
                        describe(node_), describe(size), describe(flow_.traced(size)), first),
            label_of(node_));
        growing += flow_.reading_of(describe(size) + " into " + first, {parts.size(), doubt});
      }
    }
    const Dim others = *exact_quotient(growing->start, start) * *exact_quotient(end, growing->end);
    put(growing->axis, floor_div(size, others), growing->start, growing->end);
  }

  const Node& node_;
  const Dims& target_;
  SizeFlow& flow_;
  /// The running product of the result's traced sizes, from 1.
  Dims bounds_ = {1};
  /// For each axis, where its factors so far end.
  Dims covered_;
  std::vector<Dims> factors_;
};

/// With the zeros that copy a size spelled out. Nothing if it is not known.
std::optional<Dims> spelled_target(const Node& node) {
  if (node.is("Flatten")) return Dims{-1, -1};
  const Dims* elements = fact_of(node.input(1)).integers();
  if (elements == nullptr) return std::nullopt;
  Dims target = *elements;
  const Dims data = fact_of(node.input(0)).dims.value_or(Dims());
  for (size_t axis = 0; axis < std::min(target.size(), data.size()); ++axis) {
    if (target[axis] == 0 && node.get<int64_t>("allowzero", 0) == 0) target[axis] = data[axis];
  }
  return target;
}

/// Behind a node whose sizes are not known, only a number's value can raise a suspicion.
void expect_no_traced_size(const Node& node, const Dims& target, const SizeFlow& flow) {
  for (const Dim& size : target) {
    if (size.is_constant() && flow.is_traced_size(size.offset())) {
      fail(node,
           "its target has a {}, and the shape of its data is not known, so that cannot be "
           "told from the traced size",
           size.offset());
    }
  }
}

}  // namespace

void free_reshape(Node& node, SizeFlow& flow) {
  const Fact& data = fact_of(node.input(0));
  const std::optional<Dims> target = spelled_target(node);
  const Dims* traced = flow.traced_dims(node.output());
  if (!target || traced == nullptr || traced->size() != target->size()) return;
  const auto is_known = [&](const Dim& size) { return depends_only_on_inputs(flow.traced(size)); };
  if (!data.has_rank() || !std::ranges::all_of(*data.dims, is_known)) {
    expect_no_traced_size(node, *target, flow);
    return;
  }
  if (!flow.is_free(product(*data.dims)) || product(*traced) == 0) return;

  // A target that follows the data at every size is the author's own, wherever it puts the sizes.
  const bool is_sound = node.is("Flatten") ||
                        provably_equal(product(*target), product(*data.dims)) ||
                        !std::ranges::all_of(*target, is_known);
  std::vector<Dims> factors;
  try {
    factors = ReshapeAlignment(node, *target, flow).run();
  } catch (const Error&) {
    if (is_sound) return;
    throw;
  }

  Dims result = *target;
  std::map<size_t, Dims> changes;
  bool has_wildcard = std::ranges::count(*target, Dim(-1)) > 0;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const Dim aligned = product(factors[axis]);
    const std::set<uint64_t> wanted = flow.roots_of(aligned);
    const std::set<uint64_t> given = flow.roots_of(result[axis]);
    if (!std::ranges::includes(wanted, given)) return;
    if (result[axis] != -1 && wanted != given) {
      if (is_sound) return;
      const bool takes_wildcard = factors[axis].size() > 1 && !std::exchange(has_wildcard, true);
      changes[axis] = takes_wildcard ? Dims{-1} : factors[axis];
    }
    if (result[axis] == -1 || wanted != given) result[axis] = aligned;
  }
  flow.set_sizes(node, 1, changes);
  node.output()->fact = std::make_shared<const Fact>(Fact{data.type, result});
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == product(factors[axis]))
      flow.set_factors(*node.output(), axis, factors[axis]);
  }
}

}  // namespace onnx_rewrite::passes::freeing
