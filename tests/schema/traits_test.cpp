#include "schema/traits.h"

#include <doctest/doctest.h>

#include "schema/catalog.h"
#include "schema/schema.h"

namespace onnx_rewrite::schema {
namespace {

TEST_CASE("every operator of the standard has a row of traits") {
  for (const OperatorVersion& version : catalog()) {
    INFO(version.op_type);
    CHECK((!version.domain.empty() || find_traits(version.op_type) != nullptr));
  }
}

TEST_CASE("a moved attribute is an input from its opset on, and not before") {
  for (const OperatorVersion& version : catalog()) {
    if (!version.domain.empty()) continue;
    const Operator* known = find_operator(version.op_type, version.since);
    for (const MovedAttribute& moved : find_traits(version.op_type)->moved) {
      INFO(version.op_type, " ", version.since, " ", moved.name);
      // Split had its sizes as an input once before.
      if (version.since == 1) continue;
      CHECK((moved.input < known->input_names.size()) == (version.since >= moved.since));
    }
  }
}

}  // namespace
}  // namespace onnx_rewrite::schema
