#include "io/structural_errors.h"

#include <fmt/format.h>

#include <unordered_set>

#include "io/proto.h"

namespace onnx_rewrite::io {
namespace {

class NameScope {
 public:
  NameScope(onnx::GraphProto& graph, Diagnostics& errors, const NameScope* outer = nullptr)
      : graph_(graph), errors_(errors), outer_(outer) {}

  void walk() {
    for (const auto& input : graph_.input()) defined_.insert(input.name());
    for (const auto& tensor : graph_.initializer()) defined_.insert(tensor.name());
    for (const auto& sparse : graph_.sparse_initializer()) defined_.insert(sparse.values().name());
    for (const auto& node : graph_.node()) {
      results_.insert(node.output().begin(), node.output().end());
    }
    Strings missing;
    for (onnx::NodeProto& node : *graph_.mutable_node()) visit(node, missing);
    for (const auto& output : graph_.output()) {
      if (is_defined(output.name()) || comes_later(output.name())) continue;
      errors_.push_back(
          {.message = fmt::format("the output \"{}\" is not defined", output.name())});
      missing.push_back(output.name());
    }
    for (const std::string& name : missing) {
      if (!defined_.insert(name).second || name.empty()) continue;
      onnx::NodeProto& replacement = *graph_.add_node();
      replacement.set_op_type(std::string(kPlaceholder));
      replacement.add_output(name);
    }
  }

 private:
  bool is_defined(const std::string& name) const {
    return defined_.contains(name) || (outer_ != nullptr && outer_->is_defined(name));
  }

  bool comes_later(const std::string& name) const {
    return results_.contains(name) || (outer_ != nullptr && outer_->comes_later(name));
  }

  void blame(const onnx::NodeProto& node, std::string message, bool is_mended) {
    const bool goes_by_result = node.name().empty() && node.output_size() > 0;
    errors_.push_back({.message = std::move(message),
                       .node = {goes_by_result ? node.output(0) : node.name(), node.op_type()},
                       .fix = is_mended ? std::optional(Fix()) : std::nullopt});
  }

  void visit(onnx::NodeProto& node, Strings& missing) {
    for (const std::string& name : node.input()) {
      if (name.empty() || is_defined(name)) continue;
      if (comes_later(name)) {
        blame(node, "a node stands before one whose result it reads", true);
      } else {
        blame(node, fmt::format("its input \"{}\" is not defined", name), false);
        missing.push_back(name);
      }
    }
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) NameScope(*attribute.mutable_g(), errors_, this).walk();
      for (auto& graph : *attribute.mutable_graphs()) NameScope(graph, errors_, this).walk();
    }
    for (std::string& name : *node.mutable_output()) {
      if (name.empty()) continue;
      if (!defined_.insert(name).second) {
        blame(node, fmt::format("the value \"{}\" is defined twice", name), false);
        while (results_.contains(name) || !defined_.insert(name).second) name += '\'';
      } else if (outer_ != nullptr && outer_->is_defined(name)) {
        blame(node, fmt::format("\"{}\" hides a value of the graph around it", name), true);
      }
    }
  }

  onnx::GraphProto& graph_;
  Diagnostics& errors_;
  const NameScope* outer_;
  std::unordered_set<std::string> defined_;
  std::unordered_set<std::string> results_;
};

}  // namespace

void patch_names(onnx::GraphProto& graph, Diagnostics& errors) {
  NameScope(graph, errors).walk();
}

}  // namespace onnx_rewrite::io
