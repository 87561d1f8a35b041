# The report's page: its template as a string literal, and the layout plugin, loaded on demand.
set(page_file ${PROJECT_SOURCE_DIR}/src/report/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_file})
file(READ ${page_file} page)
set(page_dir ${PROJECT_BINARY_DIR}/generated/report)
file(CONFIGURE OUTPUT ${page_dir}/page_template.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(report PRIVATE ${page_dir})

find_library(DOT_PLUGIN gvplugin_dot_layout PATH_SUFFIXES graphviz REQUIRED)
# The loader finds it by this name beside our BLAS library, in the build tree and in every package.
set(dot_plugin_name libonnx-rewrite-dot.so)
set(dot_plugin_link ${PROJECT_BINARY_DIR}/${dot_plugin_name})
file(CREATE_LINK ${DOT_PLUGIN} ${dot_plugin_link} SYMBOLIC)
set_source_files_properties(src/report/drawing.cpp
  PROPERTIES COMPILE_DEFINITIONS ONNX_REWRITE_DOT_PLUGIN="${dot_plugin_name}")
target_link_libraries(report PRIVATE ${CMAKE_DL_LIBS})
