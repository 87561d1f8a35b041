#include "api/surgery.h"

#include <algorithm>

#include "passes/precision/search.h"
#include "passes/interface/input_shapes.h"
#include "passes/opset/convert_opset.h"
#include "passes/interface/cut.h"
#include "report/phrases.h"
#include "verify/verifier.h"

namespace onnx_rewrite {
namespace {

std::vector<passes::CutValue> borders_at(const std::vector<CutPoint>& points) {
  std::vector<passes::CutValue> cut_values;
  cut_values.reserve(points.size());
  for (const CutPoint& point : points) cut_values.push_back({point.name, point.type});
  return cut_values;
}

bool has_axis(const Graph& graph, const std::string& name) {
  return std::ranges::any_of(graph.inputs(), [&](const Value* input) {
    const auto& shape = input->declared.shape;
    return shape && std::ranges::count(*shape, name, &Axis::name) > 0;
  });
}

/// Moves the shapes of the graph's present inputs out of `later`.
RewriteOptions take_shapes_for(const Graph& graph, RewriteOptions& later) {
  RewriteOptions now;
  std::erase_if(later.input_shapes, [&](const auto& entry) {
    const bool is_present = entry.first.empty()
                                ? later.inputs.empty() && graph.inputs().size() == 1
                                : std::ranges::count(graph.inputs(), entry.first, &Value::name) > 0;
    return is_present && now.input_shapes.insert(entry).second;
  });
  return now;
}

/// The same for the sizes of named axes.
RewriteOptions take_dims_for(const Graph& graph, RewriteOptions& later) {
  RewriteOptions now;
  std::erase_if(later.dims, [&](const auto& entry) {
    return has_axis(graph, entry.first) && now.dims.insert(entry).second;
  });
  return now;
}

}  // namespace

Surgeon::Surgeon(const RewriteOptions& options, VerifyOptions verify_options, RewriteResult& result)
    : options_(options), verify_options_(std::move(verify_options)), result_(result) {}

void Surgeon::announce(std::string_view activity) const {
  if (options_.progress) options_.progress(activity);
}

void Surgeon::cut_and_declare_shapes(Model& model) {
  if (options_.inputs.empty() && options_.outputs.empty() && options_.drop_outputs.empty()) {
    declare_input_shapes(model, options_);
    return;
  }
  // Sizes that are settled before the cut carry over to the new interface.
  const Graph& graph = *model.graph;
  RewriteOptions later = options_;
  declare_input_shapes(model, take_shapes_for(graph, later));
  declare_input_shapes(model, take_dims_for(graph, later));
  passes::cut_graph(
      model, {borders_at(options_.inputs), borders_at(options_.outputs), options_.drop_outputs});
  declare_input_shapes(model, later);

  for (const Value* input : graph.inputs()) {
    if (std::ranges::count(options_.inputs, input->name, &CutPoint::name) == 0) continue;
    if (input->declared.kind == TypeKind::Tensor && !input->declared.shape) {
      fail(R"(the rank of "{}" is unknown, so its input shape must be given)", input->name);
    }
    if (input->uses().empty()) {
      result_.warnings.push_back(
          fmt::format(R"(no output depends on the input "{}")", input->name));
    }
  }
  result_.conversions.push_back(
      {"cut", fmt::format("the graph was cut to {} and {}",
                          report::counted(graph.inputs().size(), "input"),
                          report::counted(graph.outputs().size(), "output"))});
}

bool Surgeon::accept(std::string_view what, verify::Report report) {
  report = verify::of_stage(what, std::move(report));
  if (report.verdict == verify::Verdict::Failed) {
    result_.verification = std::move(report);
    return false;
  }
  checks_.push_back(std::move(report));
  return true;
}

bool Surgeon::convert_opset(Model& model, int opset, const std::function<void(Model&)>& simplify) {
  try {
    return convert_opset_and_check(model, opset);
  } catch (const passes::OpsetError&) {
    if (!simplify) throw;
  }
  simplify(model);
  std::optional<verify::Report> report = std::exchange(result_.verification, std::nullopt);
  return (!report || accept("before the conversion", std::move(*report))) &&
         convert_opset_and_check(model, opset);
}

bool Surgeon::convert_opset_and_check(Model& model, int opset) {
  const std::string what = fmt::format("the conversion to opset {}", opset);
  announce(fmt::format("converting to opset {}", opset));
  Journal journal;
  Model converted = passes::convert_opset(model, opset, {}, &journal);
  const int before = model.graph->opset();
  if (options_.verify != VerifyLevel::None && before != opset) {
    verify::Verifier verifier(model, verify_options_(model));
    shape::Assumptions assumptions;
    verify::Findings findings = verifier.check(converted, journal);
    while (!findings.broken_names.empty()) {
      assumptions.unequal_names.merge(findings.broken_names);
      converted = passes::convert_opset(model, opset, assumptions, &journal);
      findings = verifier.check(converted, journal, assumptions.unequal_names);
    }
    if (!accept(what, std::move(findings.report))) return false;
  }
  model = std::move(converted);
  has_new_opset_ = true;
  if (before != opset) {
    result_.conversions.push_back(
        {"opset", fmt::format("opset {} was converted to {}", before, opset)});
  }
  return true;
}

void Surgeon::convert_dtype(Model& model) {
  std::optional<verify::Options> checking;
  if (options_.verify != VerifyLevel::None) checking = verify_options_(model);
  DtypeConversion conversion =
      convert_floats(model, options_.dtype.value(), options_.convert_io, checking);
  result_.precision = std::move(conversion.precision);
  if (conversion.report) {
    // This error is meant, and is reported apart from that of the rewrites.
    conversion.report->largest_error = 0;
    if (!accept("in " + result_.precision->dtype, std::move(*conversion.report))) return;
  }
  model = std::move(conversion.model);
}

void Surgeon::finish(Model& model) {
  if (has_new_opset_) model.ir_version = passes::lowest_ir_version(model);
  if (!result_.verification) return;
  for (const verify::Report& check : checks_) verify::absorb(*result_.verification, check);
}

}  // namespace onnx_rewrite
