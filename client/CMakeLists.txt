find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
find_package(ICU REQUIRED COMPONENTS uc)

file(GLOB client_sources CONFIGURE_DEPENDS *.cc files/*.cc)
add_library(learnd_client STATIC ${client_sources})
target_link_libraries(learnd_client
  PUBLIC learnd_data absl::time
  PRIVATE learnd_codec learnd_service simdjson::simdjson PkgConfig::isal ICU::uc PkgConfig::xxhash
          Threads::Threads)
precompile(learnd_client)

# All of learnctl but its command line, so that tests can link it.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cc cli/report/*.cc)
list(FILTER command_sources EXCLUDE REGEX "/(main|shared_options).cc$")
include(cli/report/embed.cmake)
add_library(learnd_commands STATIC ${command_sources} ${report_template})
target_link_libraries(learnd_commands
  PUBLIC learnd_client PkgConfig::xxhash
  PRIVATE nlohmann_json::nlohmann_json ICU::uc)
precompile(learnd_commands absl/strings/str_format.h)

add_executable(learnctl cli/main.cc cli/shared_options.cc)
target_link_libraries(learnctl PRIVATE learnd_commands CLI11::CLI11)
# Loading gRPC, Protobuf and Abseil as fifty shared libraries would double a short command's time.
# Their archives come first, so the linker finds no use for those. OpenSSL stays shared.
if(NOT LEARND_SANITIZERS)
  set(folder /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  file(GLOB archives ${folder}/libabsl_*.a)
  foreach(name grpc++ grpc gpr upb address_sorting re2 protobuf)
    list(APPEND archives ${folder}/lib${name}.a)
  endforeach()
  target_link_libraries(learnctl PRIVATE
    learnd_client learnd_codec learnd_data learnd_service learnd_messages
    "$<LINK_GROUP:RESCAN,${archives}>")
  target_link_options(learnctl PRIVATE -Wl,--gc-sections)
endif()
target_compile_definitions(learnctl PRIVATE LEARND_VERSION="${PROJECT_VERSION}")
