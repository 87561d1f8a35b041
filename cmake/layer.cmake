# Parsing these is a third of the time that a typical file takes to compile.
set(common_headers
    <algorithm> <array> <cmath> <functional> <map> <memory> <numeric> <optional> <set> <span>
    <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)

# add_layer(NAME FOLDER USES targets... HIDES targets...)
# A static library of the folder's sources. Its headers may include those of USES, but not of HIDES.
function(add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;HIDES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  add_library(${name} STATIC ${sources})
  if(name STREQUAL "ir")
    target_precompile_headers(${name} PRIVATE ${common_headers})
  else()
    target_precompile_headers(${name} REUSE_FROM ir)
  endif()
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${layer_USES} PRIVATE ${layer_HIDES})
endfunction()
