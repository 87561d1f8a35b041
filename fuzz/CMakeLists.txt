# Only scripts/fuzz builds these, but every build has their compile commands, for clang-tidy.
function(add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "USES;SOURCES")
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp ${fuzzer_SOURCES})
  target_link_libraries(${name}_fuzzer PRIVATE ${fuzzer_USES})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

add_fuzzer(arguments USES options)
add_fuzzer(model USES io SOURCES mutate_message.cpp)
add_fuzzer(npy USES io)
add_fuzzer(pipeline USES passes SOURCES mutate_message.cpp)
add_fuzzer(rules USES rules)
add_fuzzer(target USES target)
