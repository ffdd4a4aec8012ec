# Finds the system libraries, and names the packages to install for any that are missing.

find_package(Threads REQUIRED)
find_package(PkgConfig)

set(missing_debian "")
set(missing_homebrew "")
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing_debian pkg-config)
  list(APPEND missing_homebrew pkg-config)
endif()

# Adds `module` to the list called `modules`.
macro(need modules module debian homebrew)
  list(APPEND ${modules} ${module})
  execute_process(COMMAND "${PKG_CONFIG_EXECUTABLE}" --exists ${module} RESULT_VARIABLE absent)
  if(NOT absent EQUAL 0)
    list(APPEND missing_debian ${debian})
    list(APPEND missing_homebrew ${homebrew})
  endif()
endmacro()

need(runtime_modules libcrypto libssl-dev openssl)
need(runtime_modules libzstd libzstd-dev zstd)
need(runtime_modules yajl libyajl-dev yajl)
set(library_modules ${runtime_modules})
need(library_modules yaml-0.1 libyaml-dev libyaml)
if(TENON_CLI)
  need(cli_modules libjpeg libjpeg-dev jpeg-turbo)
  need(cli_modules libpng libpng-dev libpng)
  need(cli_modules libzip libzip-dev libzip)
  need(http_modules libmicrohttpd libmicrohttpd-dev libmicrohttpd)
endif()

if(missing_debian)
  list(JOIN missing_debian " " debian)
  list(JOIN missing_homebrew " " homebrew)
  message(FATAL_ERROR "tenon needs system libraries that are not installed.\n"
                      "  Debian or Ubuntu: sudo apt-get install ${debian}\n"
                      "  Homebrew:         brew install ${homebrew}")
endif()

pkg_check_modules(RUNTIME_DEPS REQUIRED QUIET IMPORTED_TARGET ${runtime_modules})
pkg_check_modules(LIBRARY_DEPS REQUIRED QUIET IMPORTED_TARGET ${library_modules})
if(TENON_CLI)
  pkg_check_modules(CLI_DEPS REQUIRED QUIET IMPORTED_TARGET ${cli_modules})
  pkg_check_modules(HTTP_DEPS REQUIRED QUIET IMPORTED_TARGET ${http_modules})
endif()
