// Groups findings into hunks by union-find over the edges of both graphs. Hunks with equal hashes,
// as in repeated layers, become one.

#include "diff/hunks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "diff/hash.h"

namespace onnx_rewrite::diff {
namespace {

using Role = Vertex::Role;

/// A value with more readers, such as a mask, would join the hunks of all layers into one.
constexpr size_t kMaxJoiningReaders = 8;

std::string name_of(const Vertex& vertex) {
  if (vertex.role == Role::Node) return diff::name_of(*vertex.node);
  if (vertex.role == Role::Input) return vertex.results.front()->name;
  if (vertex.role == Role::Output) return vertex.graph->ports()[vertex.position].name;
  return vertex.function->domain + "." + vertex.function->name;
}

Statement statement_of(const Vertex& vertex, Mark mark) {
  if (vertex.role == Role::Node) return diff::statement_of(*vertex.node, mark);
  Statement statement = {mark, name_of(vertex)};
  if (vertex.role == Role::Input) {
    statement.op = "input";
    statement.outputs = {mention_of(vertex.results.front())};
  } else if (vertex.role == Role::Output) {
    statement.op = "output";
    statement.inputs = {mention_of(vertex.operands.front())};
  } else {
    statement.op = "function";
  }
  return statement;
}

std::string scope_of(const FlatGraph& graph, const Vertex& vertex) {
  if (vertex.owner == kNone) return {};
  const Vertex& owner = graph[vertex.owner];
  if (owner.role == Role::Function) return "function " + name_of(owner);
  std::string body = "a body";
  for (const Attribute& attribute : *owner.attributes) {
    const auto* held = std::get_if<Subgraph>(&attribute.value);
    if (held != nullptr && held->get() == vertex.graph) body = attribute.name;
  }
  const std::string outer = scope_of(graph, owner);
  return fmt::format("{} of {}{}{}", body, name_of(owner), outer.empty() ? "" : " in ", outer);
}

class Gatherer {
 public:
  Gatherer(const FlatGraph& a, const FlatGraph& b, const std::vector<Finding>& findings)
      : graphs_{&a, &b}, findings_(findings), leaders_(findings.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  std::vector<Hunk> run() {
    for (const size_t side : {0, 1}) join_neighbours(side);
    // A set's leader is its first finding, so this keeps the findings' order.
    std::map<size_t, std::vector<size_t>> sets;
    for (size_t index = 0; index < findings_.size(); ++index) sets[leader(index)].push_back(index);

    std::vector<Hunk> hunks;
    std::map<Hash, size_t> known;
    for (const auto& [first, members] : sets) {
      Hunk hunk = hunk_of(members);
      if (hunk.places.front().empty()) continue;
      const auto [entry, is_new] = known.emplace(pattern_of(hunk), hunks.size());
      if (is_new) {
        hunks.push_back(std::move(hunk));
      } else {
        hunks[entry->second].places.push_back(std::move(hunk.places.front()));
      }
    }
    return hunks;
  }

 private:
  size_t leader(size_t index) {
    while (leaders_[index] != index) index = leaders_[index] = leaders_[leaders_[index]];
    return index;
  }

  void join_neighbours(size_t side) {
    const FlatGraph& graph = *graphs_.at(side);
    std::vector<Index> finding_at(graph.vertices.size(), kNone);
    for (Index index = 0; index < findings_.size(); ++index) {
      const Index vertex = findings_[index].vertices.at(side);
      if (vertex != kNone) finding_at[vertex] = index;
    }
    for (const Index reader : finding_at) {
      if (reader == kNone) continue;
      for (const Edge& edge : graph[findings_[reader].vertices.at(side)].sources) {
        const Index source = finding_at[edge.vertex];
        if (source == kNone || !are_neighbours(findings_[source], findings_[reader], edge))
          continue;
        if (graph[edge.vertex].readers.size() > kMaxJoiningReaders &&
            findings_[reader].mark != Mark::Context) {
          continue;
        }
        const size_t first = leader(source);
        const size_t second = leader(reader);
        leaders_[std::max(first, second)] = std::min(first, second);
      }
    }
  }

  static bool are_neighbours(const Finding& source, const Finding& reader, const Edge& edge) {
    if (source.mark == Mark::Context) return false;
    if (reader.mark == Mark::Context) return source.mark != Mark::Changed && edge.carries_data();
    // A body goes with its owner only if they come or go together.
    return edge.carries_data() || (source.mark == reader.mark && source.mark != Mark::Changed);
  }

  Hunk hunk_of(const std::vector<size_t>& members) const {
    Hunk hunk;
    for (const size_t member : members) {
      hunk.nodes.push_back({.mark = findings_[member].mark, .changes = findings_[member].changes});
    }
    for (const size_t side : {0, 1}) {
      const FlatGraph& graph = *graphs_.at(side);
      std::vector<std::pair<Index, size_t>> ranked;
      for (size_t at = 0; at < members.size(); ++at) {
        const Index vertex = findings_[members[at]].vertices.at(side);
        if (vertex != kNone) ranked.emplace_back(graph[vertex].rank, at);
      }
      std::ranges::sort(ranked);
      Excerpt& excerpt = side == 0 ? hunk.before : hunk.after;
      for (const auto& [rank, at] : ranked) {
        NodeChange& node = hunk.nodes[at];
        (side == 0 ? node.before : node.after) = excerpt.size();
        excerpt.push_back(statement_of(graph[graph.order[rank]], node.mark));
      }
      if (!ranked.empty()) hunk.scope = scope_of(graph, graph[graph.order[ranked.back().first]]);
    }
    Strings& names = hunk.places.emplace_back();
    for (const NodeChange& node : hunk.nodes) {
      if (node.mark == Mark::Context) continue;
      names.push_back(node.before ? hunk.before[*node.before].name : hunk.after[*node.after].name);
    }
    return hunk;
  }

  static Hash pattern_of(const Hunk& hunk) {
    Hash changes = 0;
    for (const NodeChange& node : hunk.nodes) {
      for (const Change& change : node.changes) {
        if (node.mark == Mark::Context) continue;
        changes += mix(hash_of(change.kind), hash_of(change.name));
        const bool holds_names = change.kind != "attribute" && change.kind != "constant";
        if (holds_names) continue;
        changes += mix(hash_of(change.before.value_or("")), hash_of(change.after.value_or("")));
      }
    }
    return mix(diff::pattern_of(hunk.before), diff::pattern_of(hunk.after), changes);
  }

  std::array<const FlatGraph*, 2> graphs_;
  const std::vector<Finding>& findings_;
  std::vector<size_t> leaders_;
};

}  // namespace

std::vector<Hunk> gather_hunks(const FlatGraph& a, const FlatGraph& b,
                               const std::vector<Finding>& findings) {
  return Gatherer(a, b, findings).run();
}

}  // namespace onnx_rewrite::diff
