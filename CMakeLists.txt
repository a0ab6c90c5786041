cmake_minimum_required(VERSION 4.4)
project(learnd VERSION 0.1.0 LANGUAGES C CXX)

option(LEARND_TESTS "Build the tests and benchmarks" ON)
set(LEARND_SANITIZERS "" CACHE STRING "Value of -fsanitize=, or empty")

# Clang builds only the fuzzers.
if(NOT LEARND_SANITIZERS MATCHES fuzzer
   AND (NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "learnd needs GCC 16 or later; deploy/install-toolchain.sh installs it.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# The compiler's C++ library may be newer than the system's, so the programs say where it is.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
  OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH ${cxx_library} cxx_library)
cmake_path(GET cxx_library PARENT_PATH CMAKE_BUILD_RPATH)

# Relative paths in the cache key let checkouts in different folders share compiled objects. A
# fixed language, and knowing the compiler by its version, let a container share them too.
find_program(CCACHE ccache)
if(CCACHE)
  # Behind a wrapper script ccache cannot tell, and would redo every precompiled header.
  set(compiler_type gcc)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    set(compiler_type clang)
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env LANG=C.UTF-8 CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_COMPILERTYPE=${compiler_type}
      CCACHE_COMPILERCHECK=string:${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# Precompiles, for a target of many files, the libraries' headers that most of them include.
function(precompile target)
  set(headers algorithm cmath functional map memory span variant vector absl/status/statusor.h
      absl/strings/str_cat.h absl/container/flat_hash_map.h ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "<\\1>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# Debian's Abseil includes <ciso646>, which has a #warning.
add_compile_options(-Wno-cpp)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-math-errno)
add_link_options($<$<CXX_COMPILER_ID:GNU>:-fuse-ld=gold> -Wl,--as-needed)
if(LEARND_SANITIZERS)
  add_compile_options(-fsanitize=${LEARND_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${LEARND_SANITIZERS})
else()
  add_compile_options(-Werror)
endif()
include_directories(${PROJECT_SOURCE_DIR})

# Ahead of the copies that come with some builds of CMake.
list(APPEND CMAKE_PREFIX_PATH /usr)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_subdirectory(core)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
include(deploy/packaging/install.cmake)
if(LEARND_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
