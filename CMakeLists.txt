cmake_minimum_required(VERSION 3.18)
project(tenon VERSION 0.1.0 LANGUAGES C)

option(TENON_WERROR "Treat warnings as errors" OFF)
option(TENON_CLI "Build the tenon program" ON)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Without contraction, folded constants have the same bits under every compiler.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE)
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/kernels/simd/")
# Most versions of an operator repeat the lists of the one before. Sharing them saves 190 kB.
set_source_files_properties(src/ops/signatures.c PROPERTIES COMPILE_OPTIONS -fmerge-all-constants)
include(cmake/kernels.cmake)
include(cmake/embed.cmake OPTIONAL)

add_library(tenon_objects OBJECT ${library_sources} ${embedded_sources})
target_include_directories(tenon_objects PRIVATE include src)
target_link_libraries(tenon_objects PRIVATE PkgConfig::LIBRARY_DEPS Threads::Threads)

add_library(tenon_static STATIC $<TARGET_OBJECTS:tenon_objects> ${kernel_objects})
target_include_directories(tenon_static PUBLIC include)
target_link_libraries(tenon_static PUBLIC PkgConfig::LIBRARY_DEPS Threads::Threads m)

add_library(tenon_shared SHARED $<TARGET_OBJECTS:tenon_objects> ${kernel_objects})
target_include_directories(tenon_shared PUBLIC include)
target_link_libraries(tenon_shared PRIVATE PkgConfig::LIBRARY_DEPS Threads::Threads m)
set_target_properties(tenon_static tenon_shared PROPERTIES OUTPUT_NAME tenon)

include(cmake/runtime.cmake)

# Python supplies its symbols when it loads this. The sources that come with a gem lack it.
file(GLOB python_sources bindings/python/native/*.c)
if(python_sources AND NOT TENON_SANITIZE)
  add_library(tenon_python MODULE ${python_sources})
  target_include_directories(tenon_python PRIVATE include)
  target_link_options(tenon_python PRIVATE $<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>)
endif()

if(TENON_CLI)
  file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
  add_executable(tenon ${cli_sources})
  target_include_directories(tenon PRIVATE cli)
  target_link_libraries(tenon PRIVATE tenon_static PkgConfig::CLI_DEPS ${CMAKE_DL_LIBS})
  # The HTTP library is opened on demand, but a wheel bundles only what is linked.
  if(SKBUILD OR APPLE)
    target_link_libraries(tenon PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,--no-as-needed> PkgConfig::HTTP_DEPS)
  else()
    target_include_directories(tenon PRIVATE ${HTTP_DEPS_INCLUDE_DIRS})
    target_compile_definitions(tenon PRIVATE SERVE_HTTP_LIBRARY="libmicrohttpd.so.12")
  endif()
endif()

if(SKBUILD)
  install(TARGETS tenon tenon_shared tenon_python DESTINATION tenon/native)
else()
  include(cmake/install.cmake)
endif()

# The sources that come with a gem have no tests.
if(EXISTS ${PROJECT_SOURCE_DIR}/tests)
  include(cmake/tests.cmake)
  include(cmake/fuzz.cmake OPTIONAL)
endif()
