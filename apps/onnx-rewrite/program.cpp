#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <exception>
#include <map>
#include <memory>
#include <new>
#ifdef __GLIBC__
#include <malloc.h>
#include <sys/mman.h>
#endif

#include "support/version.h"
#include "apps/onnx-rewrite/commands.h"
#include "apps/onnx-rewrite/console.h"
#include "apps/onnx-rewrite/peer_flags.h"
#include "ir/error.h"

namespace onnx_rewrite::app {
namespace {

ExitCode dispatch(Strings arguments) {
  CLI::App program("", "onnx-rewrite");
  program.require_subcommand(0, 1);
  program.set_version_flag("-v,--version", fmt::format("onnx-rewrite {}", version()));

  std::map<const CLI::App*, Action> actions;
  const auto add = [&](const char* name, Action (*define)(CLI::App&)) {
    CLI::App* command = program.add_subcommand(name);
    actions[command] = define(*command);
  };
  add("check", define_check_command);
  add("diff", define_diff_command);
  add("inspect", define_inspect_command);
  add("run", define_run_command);

  // Last, since subcommands would inherit its footer.
  actions[&program] = define_rewrite_command(program);

  try {
    // CLI11 takes them from the back.
    std::ranges::reverse(arguments);
    program.parse(arguments);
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

void tune_allocator() {
#ifdef __GLIBC__
  // By default each large tensor goes back to the kernel, and the next one pays for fresh pages.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // Small blocks are merged as they are freed, and not later, when they have left the cache.
  mallopt(M_MXFAST, 0);
  // Faults on small pages take a tenth of a short run. This block goes back to the heap, and the
  // advice stays with its addresses.
  constexpr size_t kHugePage = size_t{2} << 20U;
  size_t size = 15 * kHugePage;
  if (void* block = std::malloc(size)) {
    void* start = block;
    std::align(kHugePage, kHugePage, start, size);
    madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
    std::free(block);
  }
#endif
}

ExitCode dispatch_and_print_errors(const Strings& arguments) {
  try {
    return dispatch(with_one_shape_per_flag(arguments));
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

ExitCode run_program(const Strings& arguments) {
  tune_allocator();
  const ExitCode code = dispatch_and_print_errors(arguments);
  return finish_standard_output() ? code : ExitCode::BadInput;
}

}  // namespace onnx_rewrite::app
