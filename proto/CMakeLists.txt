find_package(Protobuf REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET GLOBAL grpc++)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# A library of the code that protoc's `generator` (cpp or grpc) makes from files under `root`.
function(add_generated_library target generator root)
  set(suffix pb)
  if(generator STREQUAL grpc)
    set(suffix grpc.pb)
  endif()
  list(TRANSFORM ARGN REPLACE "(.+)" "${root}/\\1.proto" OUTPUT_VARIABLE inputs)
  list(TRANSFORM ARGN REPLACE "(.+)" "${generated}/\\1.${suffix}.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE "(.+)" "${generated}/\\1.${suffix}.h" OUTPUT_VARIABLE headers)
  add_custom_command(OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc -I${root} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
            --${generator}_out=${generated} ${inputs}
    DEPENDS ${inputs})
  add_library(${target} STATIC ${sources})
  target_compile_options(${target} PRIVATE -w)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

add_generated_library(learnd_messages cpp ${CMAKE_CURRENT_SOURCE_DIR}
  learnd/v1/table learnd/v1/model learnd/v1/learning learnd/v1/dataset learnd/v1/server
  learnd/v1/control)
add_generated_library(learnd_service_descriptor cpp ${CMAKE_CURRENT_SOURCE_DIR} learnd/v1/service)
target_link_libraries(learnd_service_descriptor PUBLIC learnd_messages)
add_generated_library(learnd_service grpc ${CMAKE_CURRENT_SOURCE_DIR} learnd/v1/service)
add_dependencies(learnd_service learnd_service_descriptor)
target_link_libraries(learnd_service PUBLIC learnd_messages PkgConfig::grpc)

add_generated_library(learnd_inference cpp ${CMAKE_CURRENT_SOURCE_DIR} inference/open_inference)

# gRPC implements the health service itself, but reflection needs these descriptors to show it.
find_path(GRPC_PROTO_ROOT grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
add_generated_library(learnd_health cpp ${GRPC_PROTO_ROOT} grpc/health/v1/health)
add_generated_library(learnd_reflection cpp ${GRPC_PROTO_ROOT} grpc/reflection/v1/reflection)

file(GLOB codec_sources CONFIGURE_DEPENDS *.cc)
add_library(learnd_codec STATIC ${codec_sources})
target_link_libraries(learnd_codec PUBLIC learnd_data learnd_messages)
