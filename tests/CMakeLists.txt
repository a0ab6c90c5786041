find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/postgres.cc support/process.cc)
configure_file(support/postgres.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/postgres.sh COPYONLY)
target_link_libraries(test_support PUBLIC learnd_data GTest::gmock_main)

# One test program from every source file under FOLDERS.
function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} test_support)
  # Tests are mostly assertion macros, which take twice as long to compile when optimised.
  target_compile_options(${name} PRIVATE -O0)
  list(LENGTH sources count)
  if(count GREATER 4)
    precompile(${name} filesystem random gmock/gmock.h nlohmann/json.hpp)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

add_test_program(data_test FOLDERS core/data proto LIBRARIES learnd_codec)
add_test_program(model_test FOLDERS core/model core/evaluate LIBRARIES learnd_core)
add_test_program(features_test FOLDERS core/features core/math LIBRARIES learnd_core)
add_test_program(learners_test FOLDERS core/learners LIBRARIES learnd_core)
# The tree kernels have code of their own for each CPU level.
foreach(feature AVX512F AVX2)
  add_test(NAME Trees.Without${feature}
    COMMAND learners_test --gtest_filter=TreeScoring.*:TreeSplits.*:BoostedTrees.Takes*)
  set_tests_properties(Trees.Without${feature} PROPERTIES
    ENVIRONMENT GLIBC_TUNABLES=glibc.cpu.hwcaps=-${feature})
endforeach()
add_test_program(conformance_test FOLDERS conformance LIBRARIES learnd_core)
add_test_program(client_test FOLDERS client LIBRARIES learnd_commands nlohmann_json::nlohmann_json)
add_test_program(server_test FOLDERS server LIBRARIES learnd_server)
add_test_program(e2e_test FOLDERS e2e
  LIBRARIES learnd_client learnd_service learnd_codec learnd_reflection nlohmann_json::nlohmann_json)
if(TARGET e2e_test)
  add_dependencies(e2e_test learnd learnctl)
endif()

add_executable(bench_load bench/load.cc)
target_link_libraries(bench_load PRIVATE learnd_client learnd_service learnd_inference)
add_executable(bench_score bench/score.cc)
target_link_libraries(bench_score PRIVATE learnd_client learnd_core)
add_executable(bench_read bench/read.cc)
target_link_libraries(bench_read PRIVATE learnd_client)

add_library(grpc_ordering OBJECT support/grpc_ordering.cc)
target_compile_options(grpc_ordering PRIVATE -O0)  # Keeps each wrapper in one piece.
if(LEARND_SANITIZERS STREQUAL thread)
  foreach(program learnd learnctl e2e_test)
    target_link_libraries(${program} PRIVATE grpc_ordering)
    target_link_options(${program} PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tsan.map)
  endforeach()
endif()
