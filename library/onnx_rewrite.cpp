#include "library/onnx_rewrite.h"

#include <functional>
#include <span>

#include "pipeline/rewrite.h"
#include "support/version.h"
#include "ir/error.h"
#include "report/rewrite_views.h"

namespace onnx_rewrite {
namespace {

using Reply = std::function<void(const char* key, std::string_view value)>;

struct Request {
  std::filesystem::path input;
  std::filesystem::path output;
  RewriteOptions options;
};

void add_field(Request& request, std::string_view key, const std::string& value) {
  RewriteOptions& options = request.options;
  if (key == "input") {
    request.input = value;
  } else if (key == "output") {
    request.output = value;
  } else if (key == "rules") {
    options.rule_texts.push_back(value);
  } else if (key == "pass") {
    options.passes.push_back(value);
  } else if (key == "skip") {
    options.skip.push_back(value);
  } else if (key == "dim") {
    const std::string name = value.substr(value.find(' ') + 1);
    options.dims[name] = std::stoll(value);
    if (options.dims[name] < 0) fail("dims: the size of \"{}\" is negative", name);
  } else if (key == "target") {
    options.target = value;
  } else if (key == "strict") {
    options.strict = true;
  } else if (key == "threads") {
    options.threads = std::stoi(value);
  } else {
    fail("onnx-rewrite {} has no option \"{}\"; the header is newer", version(), key);
  }
}

void serve(std::span<const OnnxRewriteField> fields, const Reply& reply) {
  Request request;
  for (const OnnxRewriteField& field : fields) {
    add_field(request, field.key, {field.value, field.size});
  }
  const RewriteResult result = rewrite_file(request.input, request.output, request.options);
  if (!result.written) fail("{}", report::describe_refusal(result));

  reply("nodes_before", std::to_string(result.before.nodes));
  reply("nodes_after", std::to_string(result.after.nodes));
  for (const auto& [name, count] : result.rewrites) {
    reply("rewrite", fmt::format("{} {}", count, name));
  }
  if (result.verification->verdict == verify::Verdict::Verified) reply("verified", "");
  reply("json", report::to_json(result, version()));
}

}  // namespace
}  // namespace onnx_rewrite

void onnx_rewrite_call(const OnnxRewriteField* request, std::size_t count,
                       void (*reply)(void* context, OnnxRewriteField field), void* context) {
  const auto send = [&](const char* key, std::string_view value) {
    reply(context, {key, value.data(), value.size()});
  };
  try {
    onnx_rewrite::serve({request, count}, send);
  } catch (const onnx_rewrite::Error& error) {
    std::string message = error.what();
    for (const std::string& note : error.notes) message += "\nnote: " + note;
    send("failure", message);
  } catch (const std::exception& error) {
    send("failure", error.what());
  }
}
