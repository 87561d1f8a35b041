// The one C function behind the public header. A request is a list of fields: the command, its
// models, and options by their names in options.def, with values as on the command line. The
// header of the first release sends a few keys of its own, and no command.

// Its Options would clash with the pipeline's.
#define ONNX_REWRITE_ONLY_C
#include "library/onnx_rewrite.h"

#include <functional>
#include <span>

#include "io/input_file.h"
#include "options/arguments.h"
#include "pipeline/commands.h"
#include "report/page.h"
#include "report/rewrite_views.h"
#include "support/version.h"

namespace onnx_rewrite {
namespace {

using Reply = std::function<void(const char* key, std::string_view value)>;

class Request {
 public:
  explicit Request(const Reply& reply) : reply_(reply) {}

  void add(std::string_view key, std::string_view value) {
    if (key == "command") {
      command_ = value;
    } else if (key == "input") {
      models_.emplace_back(value);
    } else if (key == "input_bytes") {
      models_.emplace_back("<model>", std::array{value});
    } else if (key == "output") {
      output_ = value;
    } else if (key == "progress") {
      options_.progress = std::bind_front(reply_, "progress");
    } else if (key.starts_with("array_")) {
      array_[key] = value;
    } else if (key == "test_array" || key == "input_array") {
      (key == "test_array" ? options_.test_inputs : options_.feeds)[std::string(value)] = array();
    } else if (key == "dim") {
      const size_t space = value.find(' ');
      set("dims", fmt::format("{}={}", value.substr(space + 1), value.substr(0, space)));
    } else {
      static const std::map<std::string_view, std::string_view> kOwnNames = {
          {"pass", "passes"}, {"rule_files", "rules"}, {"rules", "rule_texts"}};
      set(kOwnNames.contains(key) ? kOwnNames.at(key) : key, value);
    }
  }

  void serve() const {
    if (command_ == "rewrite" || command_ == "merge") {
      rewrite();
    } else if (command_ == "check") {
      const report::CheckResult result = check_file(models_.at(0), options_);
      send_report(result, result.problems.empty());
    } else if (command_ == "debug") {
      const report::DebugResult result = debug_file(models_.at(0), output_.value_or(""), options_);
      send_report(result, result.passed());
    } else if (command_ == "diff") {
      diff();
    } else if (command_ == "inspect") {
      send_report(inspect_file(models_.at(0), options_), true);
    } else if (command_ == "run") {
      run();
    } else {
      fail("onnx-rewrite {} has no command \"{}\"; the header is newer", version(), command_);
    }
  }

 private:
  void set(std::string_view name, std::string_view value) {
    static const std::map<std::string_view, Where> kBits = {
        {"check", kCheck},     {"debug", kDebug},     {"diff", kDiff},
        {"inspect", kInspect}, {"rewrite", kRewrite}, {"run", kRun}};
    const OptionRow* row = find_option(name);
    if (row == nullptr) {
      fail("onnx-rewrite {} has no option \"{}\"; the header is newer", version(), name);
    }
    const bool is_foreign =
        command_ == "merge" ? (row->where & (kRewrite | kMerge)) == 0
                            : kBits.contains(command_) && (row->where & kBits.at(command_)) == 0;
    if (is_foreign) {
      fail("{} is no option of {}", name, command_);
    }
    set_option(options_, *row, name, value);
  }

  Datum array() {
    const std::optional<DataType> type = data_type_named(array_["array_type"]);
    if (!type || type == DataType::String || type == DataType::Undefined) {
      fail("{:?} is no type of numbers", array_["array_type"]);
    }
    Ints sizes = parse_sizes("an array's shape", array_["array_shape"]).value;
    const std::string_view bytes = array_["array_bytes"];
    io::expect_byte_count(*type, sizes, bytes.size());
    Tensor tensor = Tensor::uninitialized(*type, std::move(sizes));
    std::ranges::copy(std::as_bytes(std::span(bytes)), tensor.mutable_bytes().begin());
    return tensor;
  }

  template <typename Result>
  void send_report(const Result& result, bool passed) const {
    reply_("text", report::to_text(result));
    reply_("json", report::to_json(result, version()));
    if (passed) reply_("passed", "");
  }

  void rewrite() const {
    io::EncodedModel encoded;
    const io::Source* second = command_ == "merge" ? &models_.at(1) : nullptr;
    const report::RewriteResult result =
        output_ ? rewrite_file(models_.at(0), *output_, options_, second)
                : rewrite_in_memory(models_.at(0), encoded, options_, second);
    reply_("nodes_before", std::to_string(result.before.nodes));
    reply_("nodes_after", std::to_string(result.after.nodes));
    for (const auto& [name, count] : result.rewrites)
      reply_("rewrite", fmt::format("{} {}", count, name));
    if (result.verification && result.verification->verdict == verify::Verdict::Verified) {
      reply_("verified", "");
    }
    if (result.on_runtime &&
        result.on_runtime->status == report::RuntimeReport::Status::Confirmed) {
      reply_("confirmed_on", result.on_runtime->name);
    }
    std::string text = report::to_text(result);
    for (const report::Explanation& explanation : result.explanations)
      text += report::to_text(explanation);
    reply_("text", text);
    reply_("json", report::to_json(result, version()));
    if (options_.with_html) reply_("html", report::to_html(result));
    if (!result.written) fail("{}", report::describe_refusal(result));
    reply_("model", encoded.model.flatten());
    reply_("external_data", encoded.data.flatten());
  }

  void diff() const {
    const report::DiffResult result = diff_files(models_.at(0), models_.at(1), options_);
    if (options_.with_html) reply_("html", report::to_html(result));
    const bool differs =
        result.interface_differs() || result.structure_differs() || result.weights_differ();
    send_report(result, !differs && result.verdict < report::DiffVerdict::DifferentBehaviour);
  }

  void run() const {
    for (const report::ComputedValue& value : run_file(models_.at(0), options_).values) {
      const auto* deferred = std::get_if<Tensor>(&value.datum);
      if (deferred == nullptr || deferred->type() == DataType::String) {
        if (!value.file.empty()) continue;
        fail("{:?} is {}, which is no Array; give an output_dir", value.name, value.description);
      }
      const Tensor tensor = deferred->load();
      reply_("array_type", name_of(tensor.type()));
      for (const int64_t size : tensor.sizes()) reply_("array_size", std::to_string(size));
      reply_("array_bytes",
             {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.byte_size()});
      reply_("output_array", value.name);
    }
  }

  const Reply& reply_;
  std::string_view command_ = "rewrite";
  std::vector<io::Source> models_;
  std::optional<std::filesystem::path> output_;
  Options options_;
  /// The fields of the array that is being sent.
  std::map<std::string_view, std::string_view> array_;
};

}  // namespace
}  // namespace onnx_rewrite

void onnx_rewrite_call(const OnnxRewriteField* request, std::size_t count,
                       void (*reply)(void* context, OnnxRewriteField field), void* context) {
  const onnx_rewrite::Reply send = [&](const char* key, std::string_view value) {
    reply(context, {key, value.data(), value.size()});
  };
  try {
    onnx_rewrite::Request parsed(send);
    for (const OnnxRewriteField& field : std::span(request, count)) {
      parsed.add(field.key, {field.value, field.size});
    }
    parsed.serve();
  } catch (const onnx_rewrite::Error& error) {
    std::string message = error.message;
    for (const std::string& note : onnx_rewrite::report::notes_of(error))
      message += "\nnote: " + note;
    send("failure", message);
  } catch (const std::exception& error) {
    send("failure", error.what());
  }
}
