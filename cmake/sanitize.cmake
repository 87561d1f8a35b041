# Instruments the code for scripts/sanitize and scripts/fuzz.
set(ONNX_REWRITE_SANITIZE "" CACHE STRING "address (with UBSan and the fuzzers; Clang), or thread")

if(ONNX_REWRITE_SANITIZE STREQUAL "address")
  set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${checks} -O1 -gline-tables-only -fno-omit-frame-pointer
                      # Clang 18 and later name some of Abseil's templates otherwise than GCC does.
                      -fclang-abi-compat=17)
  # The first checks indices into containers. The second keeps the layout of Abseil's tables.
  add_compile_definitions(_GLIBCXX_ASSERTIONS NDEBUG_SANITIZER)
  add_link_options(${checks})
  # Coverage guides the fuzzers. Tracing each comparison in the kernels' loops would only cost time.
  add_compile_options(-fsanitize=fuzzer-no-link
                      $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,ops>:-fno-sanitize-coverage=trace-cmp>)
elseif(ONNX_REWRITE_SANITIZE STREQUAL "thread")
  # Only what runs inside parallel loops, since protobuf's messages would change their layout.
  file(GLOB_RECURSE threaded src/ops/*.cpp src/ir/tensor*.cpp src/io/input_file.cpp)
  file(GLOB_RECURSE sources src/*.cpp passes/*.cpp)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} loops REGEX "parallel_for")
    if(loops)
      list(APPEND threaded ${source})
    endif()
  endforeach()
  # This one holds oneTBB's templates, and declares their effect instead.
  list(FILTER threaded EXCLUDE REGEX "/support/parallel\\.cpp$")
  set_source_files_properties(src/support/parallel.cpp
    PROPERTIES COMPILE_DEFINITIONS ONNX_REWRITE_TSAN)
  set_source_files_properties(${threaded} PROPERTIES
    COMPILE_OPTIONS "-fsanitize=thread;-O1;-g1" SKIP_PRECOMPILE_HEADERS ON)
  add_link_options(-fsanitize=thread)
elseif(ONNX_REWRITE_SANITIZE)
  message(FATAL_ERROR "ONNX_REWRITE_SANITIZE must be address or thread")
endif()
