# The routines that we call, cut from OpenBLAS's archive into a library of our own. It has no LAPACK
# and no Fortran runtime to load, starts no threads, and shares no setting with another OpenBLAS in
# the process.
set(blas_routines cblas_dgemm)

find_library(OPENBLAS_ARCHIVE libopenblas.a REQUIRED)
add_library(blas SHARED cmake/blas/one_thread.cpp)
set_target_properties(blas PROPERTIES OUTPUT_NAME onnx-rewrite-blas)
target_link_libraries(blas PRIVATE ${OPENBLAS_ARCHIVE})

set(blas_exports ${PROJECT_BINARY_DIR}/generated/blas.map)
file(CONFIGURE OUTPUT ${blas_exports} CONTENT "{ global: ${blas_routines}; local: *; };\n")
list(TRANSFORM blas_routines PREPEND LINKER:--require-defined= OUTPUT_VARIABLE blas_roots)
target_link_options(blas PRIVATE
  ${blas_roots} LINKER:--version-script=${blas_exports},--no-undefined,--strip-debug
  LINKER:--wrap=openblas_num_threads_env)
