# embed_files(LAYER FUNCTION GLOB)
# Defines onnx_rewrite::LAYER::FUNCTION(), which gives the matching text files in the order of their
# names. The work is done at build time, by running this file as a script.
function(embed_files layer function glob)
  file(GLOB files CONFIGURE_DEPENDS ${glob})
  add_custom_command(
    OUTPUT ${function}.cpp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DGLOB=${glob} -DLAYER=${layer}
            -DFUNCTION=${function} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${layer} PRIVATE ${PROJECT_BINARY_DIR}/${function}.cpp)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB names RELATIVE ${ROOT} ${ROOT}/${GLOB})
  set(entries "")
  foreach(name IN LISTS names)
    file(READ ${ROOT}/${name} text)
    string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${FUNCTION}.cpp "#include <span>

#include \"support/embedded_file.h\"

namespace onnx_rewrite::${LAYER} {

std::span<const EmbeddedFile> ${FUNCTION}() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}

}
")
endif()
