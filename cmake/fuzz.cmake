# The fuzzing harnesses. With TENON_FUZZ, which tests/fuzz/run sets, they are linked with libFuzzer;
# otherwise each is a test that replays the inputs saved in tests/fuzz/inputs.
option(TENON_FUZZ "Link the fuzzing harnesses with libFuzzer" OFF)

set(fuzz_folder ${PROJECT_SOURCE_DIR}/tests/fuzz)
file(GLOB harnesses CONFIGURE_DEPENDS ${fuzz_folder}/fuzz_*.c)
file(GLOB more_target_inputs ${PROJECT_SOURCE_DIR}/targets/*.yaml)
file(GLOB more_package_inputs ${PROJECT_SOURCE_DIR}/tests/golden/*/*.tenon)

add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL ${fuzz_folder}/harness.c)
target_include_directories(fuzz_support PUBLIC src)
target_compile_definitions(fuzz_support PUBLIC TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(fuzz_support PUBLIC tenon_static)

foreach(source ${harnesses})
  get_filename_component(harness ${source} NAME_WE)
  add_executable(${harness} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${harness} PRIVATE fuzz_support)
  if(TENON_FUZZ)
    target_link_options(${harness} PRIVATE -fsanitize=fuzzer)
  else()
    string(REPLACE "fuzz_" "" format ${harness})
    file(GLOB inputs CONFIGURE_DEPENDS ${fuzz_folder}/inputs/${format}/*)
    target_sources(${harness} PRIVATE ${fuzz_folder}/replay.c)
    add_test(NAME ${harness} COMMAND ${harness} ${inputs} ${more_${format}_inputs})
    add_dependencies(unit_tests ${harness})
  endif()
endforeach()

target_include_directories(fuzz_npy PRIVATE cli)
target_sources(fuzz_npy PRIVATE cli/data/npy.c cli/data/array.c cli/util/arena.c cli/util/error.c
                                cli/util/text.c)
target_include_directories(fuzz_labels PRIVATE cli)
target_sources(fuzz_labels PRIVATE cli/data/label_lines.c cli/util/arena.c cli/util/error.c
                                   cli/util/file.c cli/util/text.c)
target_include_directories(fuzz_request PRIVATE cli)
target_sources(fuzz_request PRIVATE cli/serve/outline.c cli/serve/request.c cli/serve/reply.c
                                    cli/data/array.c cli/util/arena.c cli/util/error.c cli/util/text.c)
if(TENON_FUZZ)
  target_compile_definitions(fuzz_support PRIVATE WITH_LIBFUZZER)
  target_sources(fuzz_onnx PRIVATE ${fuzz_folder}/mutate_protobuf.c)
  # The kernels see only sizes that were checked, and counting their branches makes runs slow.
  foreach(kernels kernels_portable kernels_avx2 kernels_avx512 kernels_neon)
    if(TARGET ${kernels})
      target_compile_options(${kernels} PRIVATE -fno-sanitize=fuzzer-no-link)
      target_compile_definitions(${kernels} PRIVATE TN_SANITIZED)
    endif()
  endforeach()
endif()

# Failing each allocation in turn, concurrent sessions, and memory over many runs.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT TENON_FUZZ)
  foreach(program failing_allocations concurrent_sessions flat_memory)
    add_test_program(${PROJECT_SOURCE_DIR}/tests/stress/${program}.c)
    target_include_directories(${program} PRIVATE tests)
    target_link_libraries(${program} PRIVATE fuzz_support)
    add_test(NAME ${program} COMMAND ${program})
  endforeach()
  foreach(function malloc calloc realloc aligned_alloc strdup mmap tn_arena_zeroed tn_arena_buffer
                   tn_arena_copy tn_arena_string tn_arena_format tn_arena_grow tn_arena_defer)
    target_link_options(failing_allocations PRIVATE -Wl,--wrap=${function})
  endforeach()
endif()
