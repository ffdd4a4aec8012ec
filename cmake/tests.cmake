# The unit tests, which the target `unit_tests` builds and CTest runs.

enable_testing()
add_custom_target(unit_tests)

# Sets `name` to the new target, which is called as its source file is.
macro(add_test_program source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE src)
  target_link_libraries(${name} PRIVATE tenon_static)
  add_dependencies(unit_tests ${name})
endmacro()

# Programs that the Python tests call.
file(GLOB tool_sources CONFIGURE_DEPENDS tests/tools/*.c)
foreach(source ${tool_sources})
  add_test_program(${source})
endforeach()

pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  add_custom_command(TARGET unit_tests POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E echo "The unit tests need cmocka: install it, and configure again."
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*/test_*.c)
foreach(source ${test_sources})
  add_test_program(${source})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
