#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnx_rewrite::diff {

enum class Mark : uint8_t { Context, Removed, Added, Changed };

/// A value as one statement reads or defines it.
struct Mention {
  /// Zero if it is omitted.
  Id id = 0;
  std::string name = {};
  /// The inferred type and shape, if there are any.
  std::string type = {};
  /// Only for a constant: its elements if there are few, else its type and shape.
  std::string contents = {};
};

/// A node as text. It holds no weights and outlives its model.
struct Statement {
  Mark mark = Mark::Context;
  std::string name = {};
  std::string op = {};
  /// Each as "name=value". Subgraphs are left out.
  Strings attributes = {};
  std::vector<Mention> inputs = {};
  std::vector<Mention> outputs = {};
};

/// A few nodes of one graph, producers first.
using Excerpt = std::vector<Statement>;

/// A node without a name goes by its first output.
std::string name_of(const Node& node);

Mention mention_of(const Value* value);
Statement statement_of(const Node& node, Mark mark = Mark::Context);

/// "2", "[0,2,1]", or for a tensor of many elements "float[64,3,7,7]".
std::string contents_of(const Tensor& tensor);
std::string describe(const AttributeValue& value);
/// In quotes if it could be taken for syntax.
std::string quoted_if_odd(const std::string& name);
std::string as_operand(const Mention& input);
/// "y: float[N,8] = Gemm<transB=1>(x, w: float[8,4])"
std::string describe(const Statement& statement);

/// Equal for excerpts that differ only in names, weights, inferred shapes and node order.
uint64_t pattern_of(const Excerpt& excerpt);

}  // namespace onnx_rewrite::diff
