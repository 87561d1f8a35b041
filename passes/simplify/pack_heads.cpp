// Packs attention's sibling projections into one MatMul, cuts and transposes all their heads at
// once, and splits the result afterwards.

#include <algorithm>

#include "passes/common/reshaping.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/sections.h"
#include "passes/simplify/sized_split.h"

namespace onnx_rewrite::passes {
namespace {

constexpr size_t kMaxProjections = 64;

/// A value whose last axis is cut into heads, which a Transpose then moves.
struct Heads {
  Value* flat;
  const Node* transpose;
  int64_t count;
  /// For a projection; null where `flat` is a part of a Split.
  Value* weight = nullptr;
  Value* bias = nullptr;

  const Dims& cut_dims() const { return *fact_of(transpose->input(0)).dims; }
  const Ints& perm() const { return transpose->get<Ints>("perm"); }
};

const Node* only_user(const Value* value) {
  if (value == nullptr || value->uses().size() != 1) return nullptr;
  const Node* user = value->uses().front().node;
  return &user->graph() == &value->graph() ? user : nullptr;
}

std::optional<Heads> heads_of(Value* flat) {
  const Node* reshape = only_user(flat);
  if (!is_reshaping(reshape) || reshape->input(0) != flat) return std::nullopt;
  const Node* transpose = only_user(reshape->output());
  const Fact& before = fact_of(flat);
  const Fact& after = fact_of(reshape->output());
  if (!is_layout(transpose) || transpose->find<Ints>("perm") == nullptr || !before.has_rank() ||
      before.rank() == 0 || after.rank() != before.rank() + 1 ||
      !std::equal(before.dims->begin(), before.dims->end() - 1, after.dims->begin())) {
    return std::nullopt;
  }
  const Dim& count = *(after.dims->end() - 2);
  if (!count.is_constant() || count == 0 || count * after.dims->back() != before.dims->back())
    return std::nullopt;
  return Heads{flat, transpose, count.offset()};
}

std::optional<Heads> projection_by(const Node& product, const Value* input) {
  Value* weight = product.input(1);
  if (!product.is("MatMul") || product.input(0) != input || weight == nullptr ||
      !weight->is_constant() || weight->data->rank() != 2 || !is_float(weight->data->type())) {
    return std::nullopt;
  }
  Value* flat = product.output();
  Value* bias = nullptr;
  if (const Node* add = only_user(flat); add != nullptr && add->is("Add")) {
    bias = add->input(add->input(0) == flat ? 1 : 0);
    if (bias == nullptr || !bias->is_constant() ||
        bias->data->sizes() != Ints{weight->data->sizes()[1]})
      return std::nullopt;
    flat = add->output();
  }
  auto heads = heads_of(flat);
  if (heads) {
    heads->weight = weight;
    heads->bias = bias;
  }
  return heads;
}

std::vector<Heads> sibling_projections(const Node& node) {
  std::vector<Heads> all;
  const Value* input = node.input(0);
  if (input == nullptr || input->uses().size() > kMaxProjections || !projection_by(node, input))
    return all;
  for (const Use& use : input->uses()) {
    const bool is_sibling = use.index == 0 && &use.node->graph() == &node.graph();
    if (const auto heads = is_sibling ? projection_by(*use.node, input) : std::nullopt)
      all.push_back(*heads);
  }
  std::ranges::sort(all, {}, [](const Heads& heads) {
    return std::pair(heads.flat->producer()->origin, heads.flat->id());
  });
  return all;
}

std::vector<Heads> split_parts(const Node& split) {
  std::vector<Heads> all;
  for (Value* part : split.outputs()) {
    const auto heads = heads_of(part);
    const auto section = heads ? as_section(*part) : std::nullopt;
    if (!section || section->axis + 1 != fact_of(part).dims->size()) return {};
    all.push_back(*heads);
  }
  return all;
}

Value* project_together(rewrite::Edit& edit, const std::vector<Heads>& all) {
  Values weights;
  Values biases;
  for (const Heads& heads : all) {
    const Tensor& weight = *heads.weight->data;
    weights.push_back(heads.weight);
    biases.push_back(heads.bias != nullptr
                         ? heads.bias
                         : edit.constant(Tensor::zeros(weight.type(), {weight.sizes()[1]})));
  }
  const Node& first = edit.root();
  Value* product =
      edit.add_like(first, {first.input(0), edit.add("Concat", weights, {{"axis", int64_t{1}}})})
          .output();
  if (std::ranges::count(all, nullptr, &Heads::bias) == std::ssize(all)) return product;
  return edit.add("Add", {product, edit.add("Concat", biases, {{"axis", int64_t{0}}})});
}

}  // namespace

Outcome pack_heads(Node& node, Rewriter& rewriter) {
  const std::vector<Heads> all = node.is("Split") ? split_parts(node) : sibling_projections(node);
  if (all.size() < 2) return {};
  // Moving whole rows is the cheap kind of Transpose, so that is the one that all go through.
  const auto keeps_rows = [](const Heads& heads) {
    return heads.perm().back() + 1 == std::ssize(heads.perm());
  };
  const auto common = std::ranges::find_if(all, keeps_rows);
  const auto has_same_width = [&](const Heads& heads) {
    return heads.cut_dims().back() == common->cut_dims().back();
  };
  if (common == all.end() || !std::ranges::all_of(all, has_same_width))
    return declined("the heads differ in width");

  const Ints& perm = common->perm();
  const auto position_of = [&](int64_t axis) -> int64_t {
    return std::ranges::find(perm, axis) - perm.begin();
  };
  const int64_t head_axis = std::ssize(perm) - 2;
  Dims dims = common->cut_dims();
  dims[head_axis] = 0;
  Ints counts;
  for (const Heads& heads : all)
    dims[head_axis] = dims[head_axis] + counts.emplace_back(heads.count);

  rewrite::Edit edit(rewriter, node);
  Value* cut =
      reshape_to(edit, node.is("Split") ? node.input(0) : project_together(edit, all), dims);
  if (cut == nullptr) return declined("no constant target cuts the heads");
  Value* moved = edit.add("Transpose", {cut}, {{"perm", perm}});
  const Node& split = add_sized_split(edit, moved, position_of(head_axis), counts);
  for (size_t index = 0; index < all.size(); ++index) {
    Value* part = split.output(index);
    Ints rest = all[index].perm();
    std::ranges::transform(rest, rest.begin(), position_of);
    if (!std::ranges::is_sorted(rest)) part = edit.add("Transpose", {part}, {{"perm", rest}});
    edit.substitute(all[index].transpose->output(), part);
  }
  return edit.balance().saved_nodes() > 0 ? edit.commit() : declined("it would save no node");
}

}  // namespace onnx_rewrite::passes
