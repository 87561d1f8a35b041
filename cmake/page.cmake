# The report's page: its template as a string literal, and the layout plugin that it loads on demand.
set(page_file ${PROJECT_SOURCE_DIR}/src/report/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_file})
file(READ ${page_file} page)
set(page_dir ${PROJECT_BINARY_DIR}/generated/report)
file(CONFIGURE OUTPUT ${page_dir}/page_template.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(report PRIVATE ${page_dir})

find_library(DOT_PLUGIN gvplugin_dot_layout PATH_SUFFIXES graphviz REQUIRED)
set_source_files_properties(src/report/drawing.cpp
  PROPERTIES COMPILE_DEFINITIONS ONNX_REWRITE_DOT_PLUGIN="${DOT_PLUGIN}")
target_link_libraries(report PRIVATE ${CMAKE_DL_LIBS})
