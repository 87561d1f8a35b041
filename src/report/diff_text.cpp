// Prints a diff for the terminal.

#include <fmt/color.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "report/diff_result.h"
#include "report/phrases.h"
#include "report/printable.h"

namespace onnx_rewrite::report {
namespace {

using diff::Mark;
using Colour = fmt::terminal_color;

// These limits hold unless the text is verbose.
constexpr size_t kMaxHunks = 40;
constexpr size_t kMaxHunkNodes = 16;
constexpr size_t kMaxItems = 12;
constexpr size_t kMaxPlaces = 3;
constexpr size_t kMaxValueCharacters = 120;

std::string phrase_of(const diff::WeightChange& weight) {
  if (!weight.before || !weight.after) {
    return fmt::format("{}: {}, which nothing reads, was {}",
                       weight.before ? *weight.before : *weight.after, weight.type,
                       weight.before ? "removed" : "added");
  }
  std::string text = *weight.before;
  if (weight.after != weight.before) text += " -> " + *weight.after;
  text += ": " + weight.type;
  if (weight.elements == 0) return text + " differs";
  text += fmt::format(", {} of {} changed", weight.changed_elements, weight.elements);
  if (!weight.largest_change) return text;
  return fmt::format("{}, by up to {:.3g} (relative {:.2g})", text, *weight.largest_change,
                     *weight.relative_change);
}

class Printer {
 public:
  Printer(const DiffResult& result, TextStyle style) : result_(result), style_(style) {}

  void header() {
    const auto side = [&](const char* sign, const ModelFigures& figures, Colour colour) {
      line(fmt::format("{} {} ({}{}, {})", sign, figures.path.string(),
                       counted(figures.nodes, "node"), result_.normalized ? " once normalized" : "",
                       human_size(figures.bytes)),
           fg(colour));
    };
    side("---", result_.before, Colour::red);
    side("+++", result_.after, Colour::green);
    changes("interface", result_.difference.interface);
    changes("opsets", result_.difference.opsets);
    changes("metadata", result_.difference.metadata);
  }

  void nodes() {
    const diff::Difference& difference = result_.difference;
    if (difference.renamed > 0) {
      heading(fmt::format("names: {} changed", difference.renamed));
    }
    if (difference.hunks.empty()) return;
    heading(fmt::format("nodes: {} removed, {} added, {} changed, in {}", difference.removed_nodes,
                        difference.added_nodes, difference.changed_nodes,
                        counted(difference.hunks.size(), "hunk")));
  }

  void hunks() {
    const std::vector<diff::Hunk>& hunks = result_.difference.hunks;
    for (size_t index = 0; index < shown(hunks.size(), kMaxHunks); ++index) hunk(hunks[index]);
    note_rest(hunks.size(), kMaxHunks, "hunk");
  }

  void weights() {
    std::vector<diff::WeightChange> weights = result_.difference.weights;
    if (weights.empty()) return;
    heading(fmt::format("weights: {} changed", weights.size()));
    std::ranges::stable_sort(weights, std::greater(), [](const diff::WeightChange& weight) {
      return weight.relative_change.value_or(2);
    });
    for (size_t index = 0; index < shown(weights.size(), kMaxItems); ++index) {
      line("  " + phrase_of(weights[index]));
    }
    note_rest(weights.size(), kMaxItems, "weight");
  }

  void behaviour() {
    if (!result_.behaviour) return;
    const Behaviour& behaviour = *result_.behaviour;
    heading("behaviour");
    for (const std::string& run : behaviour.runs) {
      line(run.empty() ? "  run without inputs" : "  run at " + run);
    }
    for (const OutputComparison& output : behaviour.outputs) {
      const std::string start = "  output " + diff::quoted_if_odd(output.name);
      if (output.difference.empty()) {
        line(fmt::format("{} matches, error {:.2g}", start, output.error));
      } else {
        const std::string error =
            output.error > 0 ? fmt::format(", error {:.2g}", output.error) : "";
        line(fmt::format("{} differs{}: {}", start, error, output.difference), fg(Colour::red));
      }
    }
    if (const auto& first = behaviour.divergence) {
      line(fmt::format(
          "  first diverges at {}{}, from node {} ({}):", diff::quoted_if_odd(first->before),
          first->after == first->before ? "" : " -> " + diff::quoted_if_odd(first->after),
          diff::quoted_if_odd(first->node), first->op));
      line("    " + first->difference);
    }
    for (const std::string& failure : behaviour.failures) line("  " + failure, fg(Colour::red));
    for (const std::string& doubt : behaviour.doubts) line("  " + doubt, fg(Colour::yellow));
  }

  void verdict() {
    Colour colour =
        result_.verdict <= DiffVerdict::SameButForNames ? Colour::green : Colour::yellow;
    if (result_.verdict == DiffVerdict::DifferentBehaviour) colour = Colour::red;
    text += '\n';
    line("verdict: " + verdict_of(result_), fmt::emphasis::bold | fg(colour));
  }

  std::string text;

 private:
  void line(std::string_view content, fmt::text_style look = {}) {
    text += fmt::format(style_.colour ? look : fmt::text_style(), "{}", printable(content)) + '\n';
  }

  void heading(std::string_view title) {
    text += '\n';
    line(title, fmt::emphasis::bold);
  }

  size_t shown(size_t count, size_t most) const {
    return style_.verbose ? count : std::min(count, most);
  }

  void note_rest(size_t count, size_t most, std::string_view noun) {
    const size_t rest = count - shown(count, most);
    if (rest == 0) return;
    line(fmt::format("  ... and {} (--verbose shows all)",
                     counted(rest, fmt::format("more {}", noun))),
         fmt::emphasis::faint);
  }

  void changes(std::string_view title, const std::vector<diff::Change>& changes) {
    if (changes.empty()) return;
    heading(title);
    for (diff::Change change : changes) {
      for (std::optional<std::string>* value : {&change.before, &change.after}) {
        if (style_.verbose || !*value || (*value)->size() <= kMaxValueCharacters) continue;
        *value = (*value)->substr(0, kMaxValueCharacters) + "...";
      }
      line("  " + report::describe(change));
    }
  }

  void hunk(const diff::Hunk& hunk) {
    std::string title = "@@ " + tally_of(hunk);
    if (!hunk.scope.empty()) title += " in " + hunk.scope;
    if (hunk.places.size() > 1) title += fmt::format(", {} times", hunk.places.size());
    Strings places;
    for (size_t index = 0; index < shown(hunk.places.size(), kMaxPlaces); ++index) {
      places.push_back(diff::quoted_if_odd(hunk.places[index].front()));
    }
    if (places.size() < hunk.places.size()) places.emplace_back("...");
    text += '\n';
    line(fmt::format("{} @@ {}", title, fmt::join(places, ", ")), fg(Colour::cyan));

    // Of a long hunk, the changed nodes say the most.
    size_t room = shown(hunk.nodes.size(), kMaxHunkNodes);
    size_t changed = std::ranges::count(hunk.nodes, Mark::Changed, &diff::NodeChange::mark);
    for (const diff::NodeChange& each : hunk.nodes) {
      if (each.mark == Mark::Changed) --changed;
      if (room <= (each.mark == Mark::Changed ? 0 : changed)) continue;
      --room;
      node(hunk, each);
    }
    note_rest(hunk.nodes.size(), kMaxHunkNodes, "node");
  }

  void node(const diff::Hunk& hunk, const diff::NodeChange& node) {
    const std::string statement =
        describe(node.after ? hunk.after[*node.after] : hunk.before[*node.before]);
    if (node.mark == Mark::Removed) line("- " + statement, fg(Colour::red));
    if (node.mark == Mark::Added) line("+ " + statement, fg(Colour::green));
    if (node.mark == Mark::Changed) line("~ " + statement, fg(Colour::yellow));
    if (node.mark == Mark::Context) line("  " + statement);
    for (const diff::Change& change : node.changes) {
      line("      " + report::describe(change),
           node.mark == Mark::Context ? fmt::emphasis::faint : fg(Colour::yellow));
    }
  }

  const DiffResult& result_;
  TextStyle style_;
};

}  // namespace

std::string describe(const diff::Change& change) {
  std::string subject = change.kind == "swap" ? "swapped inputs" : change.kind;
  if (change.kind == "constant") subject = "input";
  std::ranges::replace(subject, '_', ' ');
  if (change.kind == "field") subject.clear();
  if (!subject.empty() && !change.name.empty()) subject += ' ';
  subject += change.name;
  if (!change.before) return fmt::format("{}: added, {}", subject, change.after.value_or(""));
  if (!change.after) return fmt::format("{}: removed, was {}", subject, *change.before);
  // Long values are abridged.
  if (change.before == change.after) return fmt::format("{}: other contents", subject);
  return fmt::format("{}: {} -> {}", subject, *change.before, *change.after);
}

std::string tally_of(const diff::Hunk& hunk) {
  Strings parts;
  for (const auto& [mark, word] :
       {std::pair(Mark::Removed, "removed"), {Mark::Added, "added"}, {Mark::Changed, "changed"}}) {
    const auto count = std::ranges::count(hunk.nodes, mark, &diff::NodeChange::mark);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, word));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string verdict_of(const DiffResult& result) {
  const bool only_weights =
      !result.structure_differs() && !result.difference.interface_differs_beyond_names;
  const std::string different = only_weights ? "different in weights" : "different in structure";
  switch (result.verdict) {
    case DiffVerdict::Identical:
      return "identical";
    case DiffVerdict::SameButForNames:
      return "the same but for names";
    case DiffVerdict::MatchingOutputs:
      return different + " with matching outputs";
    case DiffVerdict::DifferentBehaviour:
      return "different in behaviour";
    default:
      return different + "; behaviour was not compared";
  }
}

std::string summary_of(const DiffResult& result) {
  Printer printer(result, {.verbose = true});
  printer.header();
  printer.nodes();
  printer.behaviour();
  printer.weights();
  return printer.text;
}

std::string to_text(const DiffResult& result, TextStyle style) {
  Printer printer(result, style);
  printer.header();
  printer.nodes();
  printer.hunks();
  printer.weights();
  printer.behaviour();
  printer.verdict();
  return printer.text;
}

}  // namespace onnx_rewrite::report
