find_package(SQLite3 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

file(GLOB server_sources CONFIGURE_DEPENDS
  app/*.cc jobs/*.cc models/*.cc runtime/*.cc storage/*.cc telemetry/*.cc)
add_library(learnd_server STATIC ${server_sources})
target_link_libraries(learnd_server
  PUBLIC learnd_core Threads::Threads
  PRIVATE learnd_codec SQLite3::SQLite3 spdlog::spdlog PkgConfig::prometheus PkgConfig::httplib
          PkgConfig::libpq PkgConfig::xxhash OpenSSL::SSL)
set_source_files_properties(runtime/version.cc
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS LEARND_VERSION="${PROJECT_VERSION}")
precompile(learnd_server filesystem future thread)

# The protocols' own parsers, apart from their sockets, so that tests can link them.
add_library(learnd_formats STATIC rpc/inference_json.cc rpc/spamd_protocol.cc rpc/tensors.cc)
target_link_libraries(learnd_formats PUBLIC learnd_server learnd_inference simdjson::simdjson ZLIB::ZLIB)

file(GLOB rpc_sources CONFIGURE_DEPENDS rpc/*.cc)
list(FILTER rpc_sources EXCLUDE REGEX "/(inference_json|spamd_protocol|tensors).cc$")
add_executable(learnd main.cc flags.cc security.cc ${rpc_sources})
target_link_libraries(learnd
  PRIVATE learnd_formats learnd_codec learnd_reflection PkgConfig::grpc CLI11::CLI11
          # Only reflection uses these descriptors, by name, so the linker would drop them.
          "$<LINK_LIBRARY:WHOLE_ARCHIVE,learnd_service_descriptor,learnd_health>")
precompile(learnd filesystem thread grpcpp/server_context.h grpcpp/support/server_callback.h
  google/protobuf/map_field_inl.h)
