#include "eval/node_error.h"

#include <new>

#include "ir/error.h"
#include "ir/tensor_cap.h"

namespace onnx_rewrite::eval {
namespace {

template <typename Kind>
[[noreturn]] void throw_named(const Node& node, const Kind& error) {
  const std::string name = describe(node);
  const std::string_view message = error.what();
  // A recursive function would otherwise be named once for each level.
  const bool is_named = message.find(name) != std::string_view::npos;
  Kind named(is_named ? std::string(message) : fmt::format("{}: {}", name, message));
  named.notes = error.notes;
  throw Kind(std::move(named));
}

}  // namespace

void rethrow_naming(const Node& node) {
  try {
    throw;
  } catch (const LimitExceeded& error) {
    throw_named(node, error);
  } catch (const Unsupported& error) {
    throw_named(node, error);
  } catch (const Error& error) {
    throw_named(node, error);
  } catch (const std::bad_alloc&) {
    throw_named(node, LimitExceeded("there is not enough memory"));
  } catch (const std::exception& error) {
    fail(node, "{}", error.what());
  }
}

}  // namespace onnx_rewrite::eval
