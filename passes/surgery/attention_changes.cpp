// How Attention changed between opsets.

#include <limits>

#include "passes/expansion.h"
#include "passes/surgery/opset_changes.h"

namespace onnx_rewrite::passes {
namespace {

constexpr size_t kMask = 3;
constexpr size_t kPastKey = 4;
constexpr size_t kKeyLengths = 6;

void expand(Site& site) {
  const std::optional<Function> body = expansion_of(site.node());
  if (!body) refuse("opset {} has no form of it", site.target());
  site.expand(*body);
}

bool may_have_short_mask(const Site& site) {
  return site.input(kMask) != nullptr && !mask_spans_keys(site.node());
}

/// A list of one number, which includes the past.
Value* count_keys(Site& site) {
  const auto length_of = [&](size_t input) {
    return site.add("Shape", {site.input(input)}, {{"start", int64_t{-2}}, {"end", int64_t{-1}}});
  };
  if (site.input(kPastKey) == nullptr) return length_of(1);
  return site.add("Add", {length_of(kPastKey), length_of(1)});
}

/// Opset 23 broadcasts a mask along the keys, where later ones hide the keys that it does not
/// reach.
void broadcast_mask(Site& site) {
  if (!may_have_short_mask(site)) return;
  site.node().set_input(kMask, site.add("Expand", {site.input(kMask), count_keys(site)}));
}

void pad_mask(Site& site) {
  Value* mask = site.input(kMask);
  Value* covered = site.add("Shape", {mask}, {{"start", int64_t{-1}}});
  Value* missing = site.add("Sub", {count_keys(site), covered});
  Value* pads = site.add("Concat", {site.ints({0}), missing}, {{"axis", int64_t{0}}});
  const DataType type = site.type(kMask);
  const double hidden = type == DataType::Bool ? 0 : -std::numeric_limits<double>::infinity();
  site.node().set_input(kMask,
                        site.add("Pad", {mask, pads, site.scalar(hidden, type), site.ints({-1})}));
}

void remove_padding(Site& site) {
  const bool is_short = may_have_short_mask(site);
  // Below opset 23 it is expanded anyway, and integers have no infinity to pad with.
  if (site.target() < 23 || site.input(kKeyLengths) != nullptr ||
      (is_short && is_integer(site.type(kMask)))) {
    expand(site);
  } else if (is_short) {
    pad_mask(site);
  }
}

/// Opset 25 forbids forms that were allowed before.
void meet_stricter_rules(Site& site) {
  const Node& node = site.node();
  const bool gives_keys = node.output(1) != nullptr;
  if (gives_keys != (node.output(2) != nullptr) ||
      (gives_keys && site.input(kKeyLengths) != nullptr)) {
    expand(site);
  } else if (site.fact(0).has_rank() && site.rank() == 4) {
    site.erase("q_num_heads");
    site.erase("kv_num_heads");
  }
}

void expand_if_windowed(Site& site) {
  if (site.node().get<int64_t>("left_window_size", -1) != -1 ||
      site.node().get<int64_t>("right_window_size", -1) != -1) {
    expand(site);
    return;
  }
  site.erase("left_window_size");
  site.erase("right_window_size");
}

}  // namespace

void add_attention_changes(Changes& changes) {
  changes.push_back({"Attention", 24, broadcast_mask, remove_padding});
  changes.push_back({"Attention", 25, meet_stricter_rules, expand_if_windowed});
}

}  // namespace onnx_rewrite::passes
