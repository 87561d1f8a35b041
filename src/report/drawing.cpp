#include "report/drawing.h"

#include <dlfcn.h>
#include <graphviz/gvc.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <span>

#include "ir/error.h"
#include "report/printable.h"

namespace onnx_rewrite::report {
namespace {

/// The time that dot takes grows much faster than the graph.
constexpr size_t kMaxPartNodes = 60;
constexpr size_t kMaxDrawnInputs = 8;
constexpr size_t kMaxLines = 7;
constexpr size_t kMaxLineCharacters = 32;
// These agree with the style of page.html.
constexpr double kCharacterWidth = 6.8;
constexpr int kLineHeight = 14;
constexpr int kPadding = 6;
constexpr double kPointsPerInch = 72;

/// Loaded on demand, so that a run without a page does not pay for it.
class Graphviz {
 public:
  Graphviz() : library_(dlopen(ONNX_REWRITE_DOT_PLUGIN, RTLD_NOW)) {
    if (library_ == nullptr) fail("the page needs Graphviz: {}", dlerror());
    plugins_[0] = {"gvplugin_dot_layout_LTX_library",
                   find<void>("gvplugin_dot_layout_LTX_library")};
    context_ = find<decltype(gvContextPlugins)>("gvContextPlugins")(plugins_.data(), 0);
  }

  /// The nodes of `source` are named by the positions of their boxes.
  void lay_out(const std::string& source, Drawing& drawing) const {
    Agraph_t* graph = find<decltype(agmemread)>("agmemread")(source.c_str());
    if (graph == nullptr || find<decltype(gvLayout)>("gvLayout")(context_, graph, "dot") != 0) {
      fail("Graphviz could not lay out a graph of {} nodes", drawing.boxes.size());
    }
    const double top = GD_bb(graph).UR.y;
    drawing.width = static_cast<int>(std::ceil(GD_bb(graph).UR.x));
    drawing.height = static_cast<int>(std::ceil(top));
    auto* const node_named = find<decltype(agnode)>("agnode");
    auto* const first_edge = find<decltype(agfstout)>("agfstout");
    auto* const next_edge = find<decltype(agnxtout)>("agnxtout");
    for (size_t index = 0; index < drawing.boxes.size(); ++index) {
      Drawing::Box& box = drawing.boxes[index];
      Agnode_t* node = node_named(graph, std::to_string(index).data(), 0);
      box.x = static_cast<int>(ND_coord(node).x - (box.width / 2.0));
      box.y = static_cast<int>(top - ND_coord(node).y - (box.height / 2.0));
      for (Agedge_t* edge = first_edge(graph, node); edge; edge = next_edge(graph, edge)) {
        if (ED_spl(edge) != nullptr) drawing.edges.push_back(path_of(*ED_spl(edge)->list, top));
      }
    }
    find<decltype(gvFreeLayout)>("gvFreeLayout")(context_, graph);
    find<decltype(agclose)>("agclose")(graph);
  }

 private:
  template <typename T>
  T* find(const char* symbol) const {
    void* address = dlsym(library_, symbol);
    if (address == nullptr) fail("{} lacks {}", ONNX_REWRITE_DOT_PLUGIN, symbol);
    return reinterpret_cast<T*>(address);
  }

  static std::string path_of(const bezier& curve, double top) {
    std::string path;
    for (const pointf& point : std::span(curve.list, curve.size)) {
      const char* command = &point == curve.list + 1 ? "C" : " ";
      path += fmt::format("{}{:.0f},{:.0f}", path.empty() ? "M" : command, point.x, top - point.y);
    }
    return path;
  }

  void* library_;
  std::array<lt_symlist_t, 2> plugins_ = {};
  GVC_t* context_;
};

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U;
}

/// Names differ at their ends, and all else at its start.
std::string abridged(std::string_view raw, bool keep_end = false) {
  std::string text = printable(raw);
  if (text.size() <= kMaxLineCharacters) return text;
  size_t cut = keep_end ? text.size() - kMaxLineCharacters + 1 : kMaxLineCharacters - 1;
  while (!starts_character(text[cut])) --cut;
  return keep_end ? "…" + text.substr(cut) : text.substr(0, cut) + "…";
}

Drawing::Box box_of(const diff::Statement* statement, Strings lines) {
  std::erase(lines, "");
  if (lines.size() > kMaxLines) {
    lines.resize(kMaxLines);
    lines.back() = "…";
  }
  ptrdiff_t longest = 1;
  for (const std::string& line : lines) {
    longest = std::max(longest, std::ranges::count_if(line, starts_character));
  }
  const int width = static_cast<int>(kCharacterWidth * static_cast<double>(longest)) + 3 * kPadding;
  const int height = static_cast<int>(lines.size()) * kLineHeight + 2 * kPadding;
  return {statement, std::move(lines), width, height};
}

Drawing::Box box_of(const diff::Statement& statement) {
  Strings lines = {abridged(statement.op), abridged(statement.name, true)};
  if (statement.mark != diff::Mark::Context) {
    for (const std::string& attribute : statement.attributes) lines.push_back(abridged(attribute));
  }
  for (size_t slot = 0; slot < statement.inputs.size(); ++slot) {
    const std::string& contents = statement.inputs[slot].contents;
    if (!contents.empty()) lines.push_back(abridged(fmt::format("input {}: {}", slot, contents)));
  }
  if (!statement.outputs.empty() && !statement.outputs.front().type.empty()) {
    lines.push_back(abridged("→ " + statement.outputs.front().type));
  }
  return box_of(&statement, std::move(lines));
}

Drawing draw_part(std::span<const diff::Statement> statements) {
  Drawing drawing;
  std::map<Id, size_t> definers;
  // No text of the model's goes to Graphviz, only numbers.
  std::string edges;
  for (const diff::Statement& statement : statements) {
    const size_t reader = drawing.boxes.size();
    drawing.boxes.push_back(box_of(statement));
    size_t outside = 0;
    for (const diff::Mention& input : statement.inputs) {
      if (input.id == 0 || !input.contents.empty()) continue;
      if (!definers.contains(input.id)) {
        if (++outside > kMaxDrawnInputs) continue;
        definers[input.id] = drawing.boxes.size();
        drawing.boxes.push_back(
            box_of(nullptr, {abridged(input.name, true), abridged(input.type)}));
      }
      edges += fmt::format("{}->{};", definers[input.id], reader);
    }
    for (const diff::Mention& output : statement.outputs) definers[output.id] = reader;
  }

  std::string source =
      "strict digraph{ranksep=0.3;nodesep=0.2;nslimit=4;mclimit=0.5;"
      "node[shape=box,fixedsize=true,label=\"\"];edge[dir=none];";
  for (size_t index = 0; index < drawing.boxes.size(); ++index) {
    const Drawing::Box& box = drawing.boxes[index];
    source += fmt::format("{}[width={:.3f},height={:.3f}];", index, box.width / kPointsPerInch,
                          box.height / kPointsPerInch);
  }
  // Graphviz keeps its state in globals.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static const Graphviz kGraphviz;
  kGraphviz.lay_out(source + edges + "}", drawing);
  return drawing;
}

}  // namespace

std::vector<Drawing> draw(const diff::Excerpt& excerpt) {
  std::vector<Drawing> parts;
  for (size_t begin = 0; begin < excerpt.size(); begin += kMaxPartNodes) {
    const size_t count = std::min(kMaxPartNodes, excerpt.size() - begin);
    parts.push_back(draw_part(std::span(excerpt).subspan(begin, count)));
  }
  return parts;
}

}  // namespace onnx_rewrite::report
