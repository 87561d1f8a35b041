# Sourced after setup.sh by scripts/sanitize and scripts/fuzz.

# A status of its own, so that no test takes a report for the failure that it expects.
export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1
export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
export TSAN_OPTIONS=exitcode=99:halt_on_error=1

# build_instrumented address|thread TARGET...: builds in build-address or build-thread.
build_instrumented() {
  local tree=$root/build-$1 compiler=$prefix/bin/g++
  if [[ $1 == address ]]; then
    compiler=$(command -v "${CLANGXX:-clang++}") ||
      die "set CLANGXX; see docs/internals/contributing.md"
  fi
  [[ -f $tree/build.ninja ]] ||
    cmake -S "$root" -B "$tree" -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" \
      -DCMAKE_CXX_COMPILER="$compiler" -DONNX_REWRITE_SANITIZE="$1"
  shift
  cmake --build "$tree" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
