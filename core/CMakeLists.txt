find_package(Eigen3 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(FastFloat CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(LibXml2 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(gmime REQUIRED IMPORTED_TARGET gmime-3.0)

file(GLOB data_sources CONFIGURE_DEPENDS data/*.cc)
add_library(learnd_data STATIC ${data_sources})
target_link_libraries(learnd_data
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
         absl::flat_hash_set absl::time FastFloat::fast_float
  PRIVATE ICU::uc)

add_subdirectory(math/kernels)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cc)
list(FILTER core_sources EXCLUDE REGEX "/core/(data|features/mail|math/kernels)/")
add_library(learnd_core STATIC ${core_sources})
target_link_libraries(learnd_core
  PUBLIC learnd_data learnd_kernels nlohmann_json::nlohmann_json
  PRIVATE Eigen3::Eigen TBB::tbb PkgConfig::xxhash ICU::uc simdjson::simdjson)
# A library of its own, so that the rest of the core compiles without these headers' folders.
file(GLOB mail_sources CONFIGURE_DEPENDS features/mail/*.cc)
add_library(learnd_mail OBJECT ${mail_sources})
target_link_libraries(learnd_mail PRIVATE learnd_data PkgConfig::gmime LibXml2::LibXml2 OpenSSL::Crypto ICU::uc)
set(vectorise $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
target_compile_options(learnd_mail PRIVATE ${vectorise})
set_source_files_properties(data/spelling.cc PROPERTIES COMPILE_OPTIONS "${vectorise}")
target_link_libraries(learnd_core PRIVATE learnd_mail)
target_compile_options(learnd_core PRIVATE ${vectorise})
precompile(learnd_core random)
if(LEARND_SANITIZERS STREQUAL thread)
  set_source_files_properties(math/parallel.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS -fno-sanitize=thread COMPILE_DEFINITIONS LEARND_THREAD_SANITIZER)
endif()
