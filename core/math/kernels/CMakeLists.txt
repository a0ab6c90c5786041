# The numeric kernels are one shared library built once for each CPU level. The dynamic loader
# picks the best copy from glibc-hwcaps/, so no source file dispatches on the CPU.
file(GLOB kernel_sources CONFIGURE_DEPENDS *.cc)

function(add_kernels target folder)
  add_library(${target} SHARED ${kernel_sources})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME learnd_kernels
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  # By default GCC fuses a multiplication and an addition in some loops and not in others, and a
  # row would then be rounded by its place in a batch.
  target_compile_options(${target} PRIVATE
    -O3 -fno-trapping-math -fopenmp-simd --param=avoid-fma-max-bits=0 ${ARGN})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen)
endfunction()

add_kernels(learnd_kernels "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT LEARND_SANITIZERS)
  # Without -maes and -mpclmul, Highway falls back to SSSE3.
  add_kernels(learnd_kernels_v3 glibc-hwcaps/x86-64-v3 -march=x86-64-v3 -maes -mpclmul)
  add_kernels(learnd_kernels_v4 glibc-hwcaps/x86-64-v4 -march=x86-64-v4 -maes -mpclmul
              -mprefer-vector-width=512 -Wno-maybe-uninitialized)
  add_dependencies(learnd_kernels learnd_kernels_v3 learnd_kernels_v4)
endif()
