# libtenon_runtime.a: verifies and runs packages, and has no compiler in it.

set(runtime_sources ${library_sources})
list(FILTER runtime_sources EXCLUDE REGEX "/src/(api|fit|mlx|quantize|report|target|tools)/[^.]*\\.c$")
list(FILTER runtime_sources EXCLUDE REGEX "/src/(passes/[^.]*|session/sample_run)\\.c$")
foreach(name api/arrays api/report api/seals passes/any_layout passes/driver
             passes/half_weights passes/raise passes/spelling passes/verify tools/arrays_json tools/arrays_pb tools/job tools/verify)
  list(APPEND runtime_sources src/${name}.c)
endforeach()

add_library(tenon_runtime STATIC EXCLUDE_FROM_ALL ${runtime_sources} ${kernel_objects})
target_compile_definitions(tenon_runtime PRIVATE TN_RUNTIME_ONLY)
# The table is built without its rules, which leaves their functions unused.
target_compile_options(tenon_runtime PRIVATE -ffunction-sections -fdata-sections
                                             -fno-asynchronous-unwind-tables -Wno-unused-function)
target_include_directories(tenon_runtime PUBLIC include PRIVATE src)
target_link_libraries(tenon_runtime PUBLIC PkgConfig::RUNTIME_DEPS Threads::Threads m)

# tenon-run: that library in a static program. The sources that come with a gem lack it.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND EXISTS ${PROJECT_SOURCE_DIR}/runner)
  file(GLOB runner_support cli/util/*.c)
  add_executable(tenon-run EXCLUDE_FROM_ALL runner/main.c cli/data/array.c cli/data/npy.c
                                            ${runner_support})
  target_include_directories(tenon-run PRIVATE cli include)
  add_dependencies(tenon-run tenon_runtime)
  target_link_libraries(tenon-run PRIVATE $<TARGET_FILE:tenon_runtime> crypto zstd yajl_s m
                                          Threads::Threads)
  target_link_options(tenon-run PRIVATE -static -s -Wl,--gc-sections)
endif()
