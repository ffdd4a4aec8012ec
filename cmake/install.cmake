# What `cmake --install` puts in place. The installed tree can be moved as a whole.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# No release breaks a program written against an earlier one, so the soname never changes.
set_target_properties(tenon_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(TARGETS tenon_shared tenon_static)
install(FILES include/tenon.h TYPE INCLUDE)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN library_modules " " library_requires)
list(JOIN runtime_modules " " runtime_requires)
set(drop_unused -Wl,--gc-sections)
if(APPLE)
  set(drop_unused -Wl,-dead_strip)
endif()
foreach(file tenon.pc tenon-runtime.pc tenon-config.cmake)
  configure_file(cmake/${file}.in installed/${file} @ONLY)
endforeach()
set(generated ${PROJECT_BINARY_DIR}/installed)
write_basic_package_version_file(${generated}/tenon-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${generated}/tenon-config.cmake ${generated}/tenon-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)

# The runtime-only library is built on request, and pkg-config must not offer it otherwise.
install(FILES $<TARGET_FILE:tenon_runtime> TYPE LIB OPTIONAL)
install(CODE "if(EXISTS \"$<TARGET_FILE:tenon_runtime>\")
  get_filename_component(pkgconfig \"${CMAKE_INSTALL_LIBDIR}/pkgconfig\" ABSOLUTE
                         BASE_DIR \"\${CMAKE_INSTALL_PREFIX}/\")
  file(INSTALL \"${generated}/tenon-runtime.pc\" DESTINATION \"\${pkgconfig}\")
endif()")

if(NOT TENON_CLI)
  return()
endif()
install(TARGETS tenon)

# Installs what `tenon ARGUMENTS` prints, so that it cannot disagree with the program.
function(install_printed arguments name destination)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:tenon>\" ${arguments}
                                OUTPUT_FILE \"${generated}/${name}\")")
  install(FILES ${generated}/${name} DESTINATION ${destination})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  install_printed("help --man" tenon.1 ${CMAKE_INSTALL_MANDIR}/man1)
  install_printed("completion bash" tenon ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install_printed("completion zsh" _tenon ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endif()
