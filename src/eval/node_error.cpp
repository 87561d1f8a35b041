#include "eval/node_error.h"

#include <new>

#include "ir/error.h"
#include "ir/tensor_cap.h"

namespace onnx_rewrite::eval {
namespace {

/// The error goes on blaming the innermost node, while its message names each level.
void blame(const Node& node, Error& error) {
  const std::string name = describe(node);
  // A recursive function would otherwise be named once for each level.
  if (error.message.find(name) == std::string::npos) error.message = name + ": " + error.message;
  if (!error.node) error.node = label_of(node);
}

}  // namespace

void rethrow_naming(const Node& node) {
  try {
    throw;
  } catch (Error& error) {
    blame(node, error);
    throw;
  } catch (const std::bad_alloc&) {
    throw LimitExceeded(describe(node) + ": there is not enough memory", label_of(node));
  } catch (const std::exception& error) {
    fail(node, "{}", error.what());
  }
}

}  // namespace onnx_rewrite::eval
