#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <tuple>

#include "ir/error.h"
#include "ir/order.h"
#include "passes/repairs/batch.h"
#include "passes/repairs/batch_lanes.h"
#include "passes/reshaping.h"
#include "shape/parameters.h"

namespace onnx_rewrite::passes {
namespace {

/// Batches up to this one are always tried as the traced one.
constexpr int64_t kMaxUsualBatch = 64;
/// For the other dynamic axes: sizes that the usual strides and windows divide.
constexpr auto kOtherSizes = std::to_array<int64_t>({224, 448, 256, 512, 384, 768});

bool is_usual_batch(int64_t size) {
  return size >= 1 && size <= kMaxUsualBatch;
}

bool is_named_batch(const Axis& axis) {
  std::string name = axis.name;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return !axis.is_static() && (name.find("batch") != std::string::npos || name == "bs");
}

/// Two sizes that must agree for a node to run.
struct Condition {
  const Node* node;
  Dim left;
  Dim right;
  bool broadcasts;
};

class Search {
 public:
  Search(const Model& model, std::map<size_t, size_t> axes)
      : graph_(*model.graph), axes_(std::move(axes)), nodes_(topological_order(graph_)) {
    for (const auto [input, axis] : axes_) {
      keys_.insert(fact_of(graph_.inputs()[input]).dims->at(axis).as_atom()->key);
    }
  }

  std::optional<BakedBatch> run() {
    for (const Node* node : nodes_) add_conditions(*node);
    if (auto failure = find_failure()) return failure;
    if (auto output = find_misshapen_output()) return output;
    return find_scrambling_reshape();
  }

 private:
  bool is_batch(const Atom& symbol) const {
    return symbol.kind == Atom::Kind::InputSize && keys_.contains(symbol.key);
  }

  bool is_batch_itself(const Dim& size) const {
    return size.as_atom() != nullptr && is_batch(*size.as_atom());
  }

  bool grows(const Dim& size) const {
    return mentions(size, [&](const Atom& symbol) { return is_batch(symbol); });
  }

  /// The rank if there is none.
  size_t first_growing_axis(const Dims& dims) const {
    return std::ranges::find_if(dims, [&](const Dim& dim) { return grows(dim); }) - dims.begin();
  }

  const Axis& declared_axis() const {
    return graph_.inputs()[axes_.begin()->first]->declared.shape->at(axes_.begin()->second);
  }

  Dim size_at(const Dim& size, int64_t batch, int64_t others) const {
    return substitute(size, [&](const Atom& symbol) { return is_batch(symbol) ? batch : others; });
  }

  void require(const Node& node, const Dim& left, const Dim& right, bool broadcasts = false) {
    if (left == right || (broadcasts && (left == 1 || right == 1))) return;
    if (!grows(left) && !grows(right)) return;
    if (!depends_only_on_inputs(left) || !depends_only_on_inputs(right)) return;
    if (seen_.emplace(left, right, broadcasts).second) {
      conditions_.push_back({&node, left, right, broadcasts});
    }
  }

  void add_conditions(const Node& node) {
    if (!node.domain.empty() || !fact_of(node.input(0)).has_rank()) return;
    const Dims& data = *fact_of(node.input(0)).dims;
    const Fact& result = fact_of(node.output());
    if (is_reshaping(&node)) {
      if (result.has_rank()) require(node, product(data), product(*result.dims));
      return;
    }
    const bool has_batch = std::ranges::any_of(node.inputs(), [&](const Value* value) {
      const Fact& fact = fact_of(value);
      return fact.has_rank() && first_growing_axis(*fact.dims) < fact.dims->size();
    });
    if (!has_batch) return;
    add_lane_conditions(node);
    add_weight_conditions(node, data);
    // Nobody resamples images along their first axis.
    if (node.is("Resize") && data.size() >= 4 && result.has_rank() && result.rank() >= 4) {
      require(node, data.front(), result.dims->front());
    }
    if (node.is("Split") && result.has_rank()) {
      const auto axis = shape::normalize_axis(node.get<int64_t>("axis", 0), result.rank());
      const auto sizes = shape::symbolic_parameter(node, "split");
      if (!axis || !sizes) return;
      Dim total = 0;
      for (const Dim& size : *sizes) total = total + size;
      require(node, data[*axis], total);
    }
  }

  /// Operand axes that lead to the same axis of the result agree with it.
  void add_lane_conditions(const Node& node) {
    const std::optional<Lanes> lanes = lanes_of(node);
    if (!lanes || node.op_type.ends_with("Elements") || node.is("Tile")) return;
    const Fact& result = fact_of(node.output());
    std::map<int, Dim> size_by_lane;
    for (size_t operand = 0; operand < lanes->operands.size(); ++operand) {
      for (size_t axis = 0; axis < lanes->operands[operand].size(); ++axis) {
        const int lane = lanes->operands[operand][axis];
        const Dim& size = (*fact_of(node.input(operand)).dims)[axis];
        const bool broadcasts = lanes->broadcasts || (node.is("Attention") && operand == 3);
        if (lane == kMixed || (broadcasts && size == 1)) continue;
        require(node, size_by_lane.try_emplace(lane, size).first->second, size, broadcasts);
        if (node.is("Expand") && result.has_rank()) require(node, size, (*result.dims)[lane], true);
      }
    }
  }

  /// The axes that weights are laid over.
  void add_weight_conditions(const Node& node, const Dims& data) {
    const Fact& second = fact_of(node.input(1));
    if (data.empty() || !second.has_rank() || second.rank() == 0) return;
    const Dims& weights = *second.dims;
    if (node.is("MatMul")) {
      require(node, data.back(), weights[weights.size() < 2 ? 0 : weights.size() - 2]);
    } else if (node.is("Gemm")) {
      require(node, node.get<int64_t>("transA", 0) != 0 ? data.front() : data.back(),
              node.get<int64_t>("transB", 0) != 0 ? weights.back() : weights.front());
    } else if (node.is("LayerNormalization")) {
      require(node, data.back(), weights.back(), true);
    } else if (data.size() > 1 && weights.size() > 1 && node.is("Conv")) {
      require(node, data[1], weights[1] * node.get<int64_t>("group", 1));
    } else if (data.size() > 1 && (node.is("ConvTranspose") || node.is("BatchNormalization") ||
                                   node.is("InstanceNormalization"))) {
      require(node, data[1], weights[0]);
    }
  }

  const Condition* first_violated(int64_t batch, int64_t others) const {
    const auto found = std::ranges::find_if(conditions_, [&](const Condition& condition) {
      try {
        const Dim left = size_at(condition.left, batch, others);
        const Dim right = size_at(condition.right, batch, others);
        return left != right && !(condition.broadcasts && (left == 1 || right == 1));
      } catch (const TooComplex&) {
        return false;
      }
    });
    return found != conditions_.end() ? &*found : nullptr;
  }

  /// Up to two of the batches at which every node runs.
  Ints working_batches(int64_t others) const {
    std::set<int64_t> candidates;
    for (int64_t batch = 1; batch <= kMaxUsualBatch; ++batch) candidates.insert(batch);
    for (const Condition& condition : conditions_) {
      // Where a size that grows in proportion meets a fixed one.
      const Dim left = size_at(condition.left, 1, others);
      const Dim right = size_at(condition.right, 1, others);
      const int64_t smaller = std::min(left, right).offset();
      if (smaller > 0) candidates.insert(std::max(left, right).offset() / smaller);
    }
    Ints working;
    for (const int64_t batch : candidates) {
      if (working.size() < 2 && first_violated(batch, others) == nullptr) working.push_back(batch);
    }
    // An axis that must be a multiple of something is no batch.
    if (working.size() == 1 && first_violated(2 * working[0], others) == nullptr) {
      working.push_back(2 * working[0]);
    }
    return working;
  }

  /// The model runs at one batch only, whatever the other sizes are.
  std::optional<BakedBatch> find_failure() const {
    std::optional<int64_t> traced;
    for (const int64_t others : kOtherSizes) {
      const Ints working = working_batches(others);
      if (working.empty()) continue;
      if (working.size() > 1 || (traced && *traced != working[0])) break;
      if (traced) {
        const int64_t other = *traced == 2 ? 1 : 2;
        const Node& node = *first_violated(other, others)->node;
        return BakedBatch{
            {*traced, axes_}, fmt::format("{} breaks at batch {}", describe(node), other), true};
      }
      traced = working[0];
    }
    return std::nullopt;
  }

  /// An output has a fixed size where it declares the batch, and grows on another axis instead.
  std::optional<BakedBatch> find_misshapen_output() const {
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      const Fact& fact = fact_of(graph_.outputs()[index]);
      const Port& port = graph_.ports()[index];
      if (!fact.has_rank() || !port.type.shape || port.type.shape->size() != fact.dims->size()) {
        continue;
      }
      const size_t growing = first_growing_axis(*fact.dims);
      if (growing == 0 || growing == fact.dims->size()) continue;
      const Axis& first = port.type.shape->front();
      const Axis& other = (*port.type.shape)[growing];
      const auto traced = fact.dims->front().constant();
      if (!traced || !is_usual_batch(*traced) || first.is_static()) continue;
      // More likely the output is transposed, and its declaration stale.
      if (*traced > 1 && is_batch_itself((*fact.dims)[growing])) continue;
      const bool declares_batch = first.has_meaningful_name() && first == declared_axis();
      const bool fits_when_traced =
          other.is_static() && size_at((*fact.dims)[growing], *traced, 1) == *other.size;
      if (!fits_when_traced && (!declares_batch || other.is_static() || other == first)) continue;
      return BakedBatch{{*traced, axes_},
                        fmt::format(R"(output "{}" is {} where {} is declared)", port.name,
                                    describe(fact), describe(port.type)),
                        true};
    }
    return std::nullopt;
  }

  /// A Reshape deals the samples out over fixed axes, yet the outputs look like batches again.
  std::optional<BakedBatch> find_scrambling_reshape() const {
    for (const Value* output : graph_.outputs()) {
      const Fact& fact = fact_of(output);
      if (!fact.has_rank()) continue;
      const size_t growing = first_growing_axis(*fact.dims);
      if (growing != 0 && growing != fact.dims->size()) return std::nullopt;
    }
    for (const Node* node : nodes_) {
      if (const auto traced = batch_baked_beside_wildcard(*node)) {
        return BakedBatch{{*traced, axes_}, describe(*node) + " mixes up the samples", false};
      }
    }
    return std::nullopt;
  }

  /// The fixed first size of a Reshape whose -1, behind other axes, takes up the batch.
  std::optional<int64_t> batch_baked_beside_wildcard(const Node& node) const {
    const Fact& data = fact_of(node.input(0));
    const Fact& result = fact_of(node.output());
    const Dims* target = fact_of(node.input(1)).integers();
    if (!node.is("Reshape") || !data.has_rank() || !result.has_rank() || target == nullptr ||
        data.rank() == 0 || !grows(data.dims->front())) {
      return std::nullopt;
    }
    const Dims& dims = *result.dims;
    const size_t growing = first_growing_axis(dims);
    if (growing >= target->size() || (*target)[growing] != -1 ||
        product(std::span(dims).first(growing)) == 1) {
      return std::nullopt;
    }
    const auto traced = dims.front().constant();
    if (traced == 1) return traced;
    // Sequence-first attention turns [steps*batch, width] into [steps, -1, width] on purpose.
    const bool is_plausible = traced && is_usual_batch(*traced) && growing + 1 == dims.size() &&
                              !is_batch_itself(dims.back()) && is_named_batch(declared_axis());
    return is_plausible ? traced : std::nullopt;
  }

  const Graph& graph_;
  std::map<size_t, size_t> axes_;
  std::vector<Node*> nodes_;
  std::set<uint64_t> keys_;
  std::set<std::tuple<Dim, Dim, bool>> seen_;
  std::vector<Condition> conditions_;
};

}  // namespace

std::map<size_t, size_t> declared_batch_axes(const Model& model) {
  std::map<size_t, size_t> named;
  std::map<size_t, size_t> leading;
  std::string leading_name;
  for (size_t index = 0; index < model.graph->inputs().size(); ++index) {
    const Type& type = model.graph->inputs()[index]->declared;
    if (type.kind != TypeKind::Tensor || !type.shape || type.shape->empty()) continue;
    const auto batch = std::ranges::find_if(*type.shape, is_named_batch);
    if (batch != type.shape->end()) named[index] = batch - type.shape->begin();

    const Axis& first = type.shape->front();
    if (first.is_static()) continue;
    if (first.has_meaningful_name() && leading_name.empty()) leading_name = first.name;
    if (!first.has_meaningful_name() || first.name == leading_name) leading[index] = 0;
  }
  return named.empty() ? leading : named;
}

std::optional<BakedBatch> find_baked_batch(const Model& model) {
  std::map<size_t, size_t> axes = declared_batch_axes(model);
  if (axes.empty()) return std::nullopt;
  try {
    return Search(model, std::move(axes)).run();
  } catch (const TooComplex&) {
    return std::nullopt;
  } catch (const Error&) {
    // A malformed node is the verifier's to report.
    return std::nullopt;
  }
}

}  // namespace onnx_rewrite::passes
