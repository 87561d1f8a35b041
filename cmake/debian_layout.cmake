# Run by CPack on the staged files: moves some to where Debian looks for them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/onnx-rewrite/LICENSE ${share}/doc/onnx-rewrite/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/onnx-rewrite.1 COMMAND_ERROR_IS_FATAL ANY)
