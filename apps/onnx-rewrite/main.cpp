#include <CLI/CLI.hpp>
#include <exception>
#include <map>
#include <new>

#include "api/version.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "ir/error.h"

namespace onnx_rewrite::app {
namespace {

ExitCode dispatch(int argc, char** argv) {
  CLI::App program("", "onnx-rewrite");
  program.require_subcommand(0, 1);
  program.set_version_flag("--version", fmt::format("onnx-rewrite {}", version()));

  std::map<const CLI::App*, Action> actions;
  const auto add = [&](const char* name, Action (*define)(CLI::App&)) {
    CLI::App* command = program.add_subcommand(name);
    actions[command] = define(*command);
  };
  add("diff", define_diff_command);
  add("inspect", define_inspect_command);
  add("run", define_run_command);

  // Last, since subcommands would inherit its footer.
  actions[&program] = define_rewrite_command(program);

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    program.exit(request);
    return ExitCode::Success;
  } catch (const CLI::ParseError& error) {
    print_error(error.what(), {"--help lists the options"});
    return ExitCode::BadInput;
  }
  const auto chosen = program.get_subcommands();
  return actions.at(chosen.empty() ? &program : chosen.front())();
}

ExitCode run(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const Error& error) {
    print_error(error.what(), error.notes);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return ExitCode::BadInput;
}

}  // namespace
}  // namespace onnx_rewrite::app

int main(int argc, char** argv) {
  return static_cast<int>(onnx_rewrite::app::run(argc, argv));
}
