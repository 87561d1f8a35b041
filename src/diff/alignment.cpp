// A vertex that a single edit has not touched keeps either all that lies above it or all that lies
// below it, and a hash of that is an anchor even among identical layers. From the anchors, pairs
// spread to their neighbours, the most alike first, and leap over what was added or removed.

#include "diff/alignment.h"

#include <algorithm>
#include <queue>
#include <span>
#include <utility>

#include "diff/hash.h"

namespace onnx_rewrite::diff {
namespace {

using Group = std::vector<Index>;
using Groups = std::array<Group, 2>;
using Key = Hash (*)(const Vertex&);
using Direction = std::vector<Edge> Vertex::*;

/// From this score on, a candidate is taken without looking for a better one further away.
constexpr int kConvincing = 14;
constexpr int kPlausible = 3;
/// These bound the work for one pair, whatever its degree.
constexpr size_t kMaxScoredEdges = 8;
constexpr size_t kMaxLeap = 48;
constexpr int kMaxRounds = 4;
constexpr size_t kCostOfEdit = 4;

Hash by_all(const Vertex& v) {
  return mix(v.exact, v.above.exact, v.below.exact);
}
Hash by_above(const Vertex& v) {
  return mix(v.exact, v.above.exact);
}
Hash by_below(const Vertex& v) {
  return mix(v.exact, v.below.exact);
}
Hash by_weights(const Vertex& v) {
  return v.has_weights ? v.exact : 0;
}
Hash by_forms_above(const Vertex& v) {
  return mix(v.form, v.above.forms);
}
Hash by_forms_below(const Vertex& v) {
  return mix(v.form, v.below.forms);
}
Hash by_near_above(const Vertex& v) {
  return mix(v.form, v.above.near.back());
}
Hash by_near_below(const Vertex& v) {
  return mix(v.form, v.below.near.back());
}
Hash by_neighbours(const Vertex& v) {
  return mix(v.kind, v.above.near.front(), v.below.near.front());
}
Hash by_exact(const Vertex& v) {
  return v.exact;
}
Hash by_form(const Vertex& v) {
  return v.form;
}
Hash by_kind(const Vertex& v) {
  return v.kind;
}
Hash by_port(const Vertex& v) {
  const bool is_port = v.role == Vertex::Role::Input || v.role == Vertex::Role::Output;
  return is_port && v.owner == kNone ? v.kind : 0;
}

constexpr auto kLocalKeys =
    std::to_array<Key>({by_above, by_forms_above, by_forms_below, by_near_above, by_near_below,
                        by_neighbours, by_exact, by_form, by_kind});

/// The order in which anchors are trusted. Each can mislead, so the best outcome is kept.
using Strategy = std::array<Key, 3>;
constexpr auto kStrategies = std::to_array<Strategy>({
    {by_weights, by_above, by_below},
    {by_below, by_above, by_weights},
    {by_forms_below, by_forms_above, by_weights},
});

int likeness(const Surroundings& a, const Surroundings& b) {
  int score = (a.forms == b.forms ? 2 : 0) + (a.exact == b.exact ? 2 : 0);
  for (size_t radius = 0; radius < a.near.size(); ++radius) {
    if (a.near.at(radius) == b.near.at(radius)) ++score;
  }
  return score;
}

class Aligner {
 public:
  Aligner(const FlatGraph& a, const FlatGraph& b) : graphs_{&a, &b} {
    for (const size_t side : {0, 1}) {
      partners_.at(side).assign(graph(side).vertices.size(), kNone);
      visits_.at(side).assign(graph(side).vertices.size(), 0);
    }
  }

  void run(const Strategy& strategy) {
    anchor(by_port);
    anchor(by_all);
    for (const Key key : strategy) anchor(key);
    for (int round = 0; round < kMaxRounds; ++round) {
      const size_t before = pairs_.size();
      // A neighbour whose candidate went to another gets a new one.
      spread_from_ = leap_from_ = 0;
      grow();
      offer_strays();
      grow();
      if (pairs_.size() == before) break;
    }
    part_across_bodies();
  }

  /// Weighs the findings that would be reported. A node that only reads anew counts for little.
  size_t cost() const {
    size_t cost = kCostOfEdit * std::ranges::count(partners_[1], kNone);
    for (Index a = 0; a < partners_[0].size(); ++a) {
      const Index b = partners_[0][a];
      if (b == kNone || graph(0)[a].exact != graph(1)[b].exact) cost += kCostOfEdit;
      if (b == kNone) continue;
      int worst = 1;
      for (const Edge& edge : graph(0)[a].sources) {
        if (edge.carries_data() || edge.slot == Edge::kCallee)
          worst = std::min(worst, vote(0, edge, b));
      }
      if (worst < 1) cost += worst < 0 ? kCostOfEdit : 1;
    }
    return cost;
  }

  const Alignment& alignment() const { return partners_; }

 private:
  struct Candidate {
    int priority;
    int score;
    /// Of equals, the first to be offered wins.
    int64_t earliness;
    Index a;
    Index b;

    auto operator<=>(const Candidate&) const = default;
  };

  const FlatGraph& graph(size_t side) const { return *graphs_.at(side); }
  Index partner(size_t side, Index index) const { return partners_.at(side)[index]; }

  void pair(Index a, Index b) {
    partners_[0][a] = b;
    partners_[1][b] = a;
    pairs_.push_back({a, b});
  }

  Groups unpaired() const {
    Groups groups;
    for (const size_t side : {0, 1}) {
      for (const Index index : graph(side).order) {
        if (partner(side, index) == kNone) groups.at(side).push_back(index);
      }
    }
    return groups;
  }

  using Keyed = std::pair<Hash, Index>;
  using Run = std::span<const Keyed>;

  /// Visits the members of both groups that share a key other than 0, in the groups' order.
  void for_each_match(const Groups& groups, Key key,
                      const std::function<void(Run, Run)>& visit) const {
    std::array<std::vector<Keyed>, 2> keyed;
    for (const size_t side : {0, 1}) {
      for (const Index index : groups.at(side)) {
        if (const Hash hash = key(graph(side)[index])) keyed.at(side).emplace_back(hash, index);
      }
      std::ranges::stable_sort(keyed.at(side), {}, &Keyed::first);
    }
    for (auto next = keyed[0].begin(); next != keyed[0].end();) {
      const auto a = std::ranges::equal_range(keyed[0], next->first, {}, &Keyed::first);
      const auto b = std::ranges::equal_range(keyed[1], next->first, {}, &Keyed::first);
      if (!b.empty()) visit(a, b);
      next = a.end();
    }
  }

  void anchor(Key key) {
    for_each_match(unpaired(), key, [&](Run a, Run b) {
      if (a.size() == 1 && b.size() == 1) pair(a[0].second, b[0].second);
    });
  }

  /// Whether `reader`, on the other side, has the counterpart of this source (1), has another
  /// paired vertex in its place (-1), or neither.
  int vote(size_t side, const Edge& source, Index reader) const {
    const Index wanted = partner(side, source.vertex);
    if (wanted == kNone) return 0;
    const std::vector<Edge>& sources = graph(1 - side)[reader].sources;
    if (std::ranges::binary_search(sources, Edge{source.slot, source.port, wanted})) return 1;
    const auto found = std::ranges::lower_bound(sources, source.slot, {}, &Edge::slot);
    const bool has_slot = found != sources.end() && found->slot == source.slot;
    return has_slot && partner(1 - side, found->vertex) != kNone ? -1 : 0;
  }

  /// What the paired neighbours of `own` say to pairing it with `other`.
  int votes(size_t side, Index own, Index other) const {
    const auto first_of = [](const std::vector<Edge>& edges) {
      return std::span(edges).first(std::min(edges.size(), kMaxScoredEdges));
    };
    int votes = 0;
    for (const Edge& edge : first_of(graph(side)[own].sources)) votes += vote(side, edge, other);
    for (const Edge& edge : first_of(graph(side)[own].readers)) {
      const Index reader = partner(side, edge.vertex);
      if (reader == kNone) continue;
      const Edge wanted = {edge.slot, edge.port, other};
      if (std::ranges::binary_search(graph(1 - side)[reader].sources, wanted)) ++votes;
    }
    return votes;
  }

  int score(Index a, Index b) const {
    const Vertex& x = graph(0)[a];
    const Vertex& y = graph(1)[b];
    int score = likeness(x.above, y.above) + likeness(x.below, y.below);
    if (x.form == y.form) score += 6;
    if (x.exact == y.exact) score += x.has_weights ? 8 : 2;
    return score + (3 * (votes(0, a, b) + votes(1, b, a)) / 2);
  }

  void offer(Index a, Index b, int penalty = 0) {
    const int points = score(a, b);
    if (points - penalty >= kPlausible) queue_.push({points - penalty, points, --clock_, a, b});
  }

  /// One of several that look alike waits until nothing better is known.
  void offer_guess(Index a, Index b) {
    const int points = score(a, b);
    if (points < kPlausible) return;
    queue_.push({std::min(points, kConvincing) / 2, points, --clock_, a, b});
  }

  void offer_guesses(const Groups& groups, Key key) {
    for_each_match(groups, key, [&](Run a, Run b) {
      for (size_t at = 0; at < std::min(a.size(), b.size()); ++at) {
        offer_guess(a[at].second, b[at].second);
      }
    });
  }

  /// The unpaired vertices that can be reached from a pair through their like, nearest first.
  Groups reach(const std::array<Index, 2>& from, Direction direction, size_t limit) {
    Groups groups;
    ++visit_;
    for (const size_t side : {0, 1}) {
      Group& group = groups.at(side);
      const auto expand = [&](Index index, size_t most) {
        const std::vector<Edge>& edges = graph(side)[index].*direction;
        for (const Edge& edge : std::span(edges).first(std::min(edges.size(), most))) {
          if (partner(side, edge.vertex) != kNone) continue;
          if (std::exchange(visits_.at(side)[edge.vertex], visit_) != visit_) {
            group.push_back(edge.vertex);
          }
        }
      };
      expand(from.at(side), kNone);
      for (size_t next = 0; next < group.size() && group.size() < limit; ++next) {
        expand(group[next], limit);
      }
      if (group.empty()) break;
    }
    return groups;
  }

  void spread(std::array<Index, 2> from) {
    for (const Edge& edge : graph(0)[from[0]].sources) {
      const std::vector<Edge>& sources = graph(1)[from[1]].sources;
      const auto same = std::ranges::equal_range(sources, edge.slot, {}, &Edge::slot);
      if (same.size() != 1) continue;
      const Index other = same.front().vertex;
      const bool are_free = partner(0, edge.vertex) == kNone && partner(1, other) == kNone;
      if (are_free && graph(0)[edge.vertex].kind == graph(1)[other].kind) offer(edge.vertex, other);
    }
    for (const Direction direction : {&Vertex::sources, &Vertex::readers}) {
      const Groups groups = reach(from, direction, 0);
      if (groups[1].empty()) continue;
      const bool is_plain = groups[0].size() == 1 && groups[1].size() == 1;
      for (const Key key : std::span(kLocalKeys).last(is_plain ? 1 : kLocalKeys.size())) {
        for_each_match(groups, key, [&](Run a, Run b) {
          if (a.size() == 1 && b.size() == 1) offer(a[0].second, b[0].second);
        });
      }
      if (is_plain) continue;
      for (const Key key : {by_all, by_exact, by_kind}) offer_guesses(groups, key);
    }
  }

  void leap(std::array<Index, 2> from) {
    for (const Direction direction : {&Vertex::sources, &Vertex::readers}) {
      Groups groups = reach(from, direction, kMaxLeap);
      if (groups[1].empty()) continue;
      for (Group& group : groups) group.resize(std::min(group.size(), kMaxLeap));
      const auto distance = [&](size_t side, Index index) {
        return std::ranges::find(groups.at(side), index) - groups.at(side).begin();
      };
      const Groups adjacent = reach(from, direction, 0);
      if (std::min(adjacent[0].size(), adjacent[1].size()) > kMaxScoredEdges) continue;
      // Among the readers of one value, none is nearer than another.
      const auto is_tied = [&](size_t side, Run run) {
        return run.size() > 1 && distance(side, run[1].second) < std::ssize(adjacent.at(side));
      };
      const Key ahead = direction == &Vertex::sources ? by_near_above : by_near_below;
      for (const Key key : {ahead, by_form, by_kind}) {
        for_each_match(groups, key, [&](Run a, Run b) {
          if (is_tied(0, a) || is_tied(1, b)) return;
          const auto [near, far] =
              std::minmax({distance(0, a[0].second), distance(1, b[0].second)});
          offer(a[0].second, b[0].second, 1 + static_cast<int>(far - (near / 2)));
        });
      }
    }
  }

  /// For what no path from a pair leads to, such as dead code.
  void offer_strays() {
    const Groups groups = unpaired();
    for (const Key key : {by_all, by_above}) offer_guesses(groups, key);
    for (const Key key : {by_near_above, by_near_below, by_neighbours}) {
      for_each_match(groups, key, [&](Run a, Run b) {
        if (a.size() == 1 && b.size() == 1) offer(a[0].second, b[0].second, kConvincing / 2);
      });
    }
  }

  void grow() {
    while (true) {
      while (spread_from_ < pairs_.size()) spread(pairs_[spread_from_++]);
      if (queue_.empty() || queue_.top().priority < kConvincing) {
        while (leap_from_ < pairs_.size()) leap(pairs_[leap_from_++]);
      }
      if (queue_.empty()) return;
      Candidate best = queue_.top();
      queue_.pop();
      if (partner(0, best.a) != kNone || partner(1, best.b) != kNone) continue;
      const int loss = best.score - score(best.a, best.b);
      if (loss <= 0) {
        pair(best.a, best.b);
      } else if (best.priority - loss >= kPlausible) {
        best.priority -= loss;
        best.score -= loss;
        queue_.push(best);
      }
    }
  }

  void part_across_bodies() {
    for (Index a = 0; a < partners_[0].size(); ++a) {
      const Index b = partners_[0][a];
      if (b == kNone || graph(0)[a].owner == kNone) continue;
      if (partner(0, graph(0)[a].owner) == graph(1)[b].owner) continue;
      partners_[0][a] = partners_[1][b] = kNone;
    }
  }

  std::array<const FlatGraph*, 2> graphs_;
  Alignment partners_;
  std::vector<std::array<Index, 2>> pairs_;
  /// The pairs before these have made their offers.
  size_t spread_from_ = 0;
  size_t leap_from_ = 0;
  std::priority_queue<Candidate> queue_;
  int64_t clock_ = 0;
  /// By vertex, the last search that came upon it.
  std::array<std::vector<size_t>, 2> visits_;
  size_t visit_ = 0;
};

}  // namespace

Alignment align(const FlatGraph& a, const FlatGraph& b) {
  Alignment best;
  size_t lowest = std::numeric_limits<size_t>::max();
  for (const Strategy& strategy : kStrategies) {
    Aligner aligner(a, b);
    aligner.run(strategy);
    if (const size_t cost = aligner.cost(); cost < lowest) {
      lowest = cost;
      best = aligner.alignment();
    }
    if (lowest <= kCostOfEdit + 1) break;
  }
  return best;
}

}  // namespace onnx_rewrite::diff
