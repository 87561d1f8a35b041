find_package(doctest CONFIG REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-tests ${test_sources} $<TARGET_OBJECTS:library>)
target_link_libraries(unit-tests PRIVATE pipeline doctest::doctest)
target_compile_definitions(unit-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_precompile_headers(unit-tests PRIVATE ${common_headers})
# Tests spend their time in the library, so optimising them would only slow the build.
target_compile_options(unit-tests PRIVATE -O0)
add_test(NAME unit-tests COMMAND unit-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
