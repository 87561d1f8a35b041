#pragma once

#include <CLI/CLI.hpp>

#include "pipeline/rewrite.h"
#include "apps/onnx-rewrite/flags.h"

namespace onnx_rewrite::app {

/// Once `last_path` has been read, a list of names may follow one flag, and swallows no path.
inline void define_surgery_flags(CLI::App& command, CLI::Option& last_path,
                                 RewriteOptions& options) {
  command.option_defaults()->group("Surgery");
  const auto add_points = [&](const char* flag, std::vector<CutPoint>& points, const char* help) {
    const auto parse = [&points](const Strings& texts) {
      for (const std::string& text : texts) points.push_back(parse_cut_point(text));
    };
    return command.add_option_function<Strings>(flag, parse, help)
        ->option_text("NAME[:DTYPE] ...")
        ->allow_extra_args(false);
  };
  const std::array lists = {
      add_points("--inputs", options.inputs, "Cut the graph so that these values are its inputs"),
      add_points("--outputs", options.outputs, "Cut the graph so that these are its outputs"),
      add_list(command, "--drop-outputs", options.drop_outputs, "NAME ...",
               "Drop these outputs, and what only they need")};
  last_path.trigger_on_parse()->each([lists](const std::string&) {
    for (CLI::Option* list : lists) list->allow_extra_args();
  });

  command.add_option("--opset", options.opset, "Convert to this opset, up or down")->type_name("N");
  const auto set_dtype = [&options](const std::string& name) {
    options.dtype = name == "fp16" ? DataType::Float16 : DataType::Float;
  };
  CLI::Option* dtype =
      command
          .add_option_function<std::string>("--dtype", set_dtype, "Store and compute in this type")
          ->check(CLI::IsMember({"fp16", "fp32"}).description(""))
          ->type_name("fp16|fp32");
  command.add_flag("--convert-io", options.convert_io, "Give inputs and outputs that type too")
      ->needs(dtype);
}

}  // namespace onnx_rewrite::app
