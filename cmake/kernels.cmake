# Compiles each file of src/kernels/simd/ once for each instruction set, into `kernel_objects`.
# Nothing else gets instruction-set flags, so the library runs on any processor of its family.

option(TENON_AVX512 "Build the AVX-512 kernels on x86-64" ON)

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" TENON_FOR_X86_64)
check_symbol_exists(__aarch64__ "" TENON_FOR_ARM64)

file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/simd/*.c)
set(kernel_objects "")

function(add_kernel_set isa)
  string(TOUPPER ${isa} upper)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_include_directories(kernels_${isa} PRIVATE include src)
  target_compile_definitions(kernels_${isa} PRIVATE TN_VEC_${upper})
  if(TENON_SANITIZE)
    target_compile_definitions(kernels_${isa} PRIVATE TN_SANITIZED)
  endif()
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:kernels_${isa}> PARENT_SCOPE)
endfunction()

add_kernel_set(portable)
if(TENON_FOR_X86_64)
  add_kernel_set(avx2 -mavx2 -mfma -mf16c)
  if(TENON_AVX512)
    add_kernel_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  else()
    add_compile_definitions(TN_WITHOUT_AVX512)
  endif()
elseif(TENON_FOR_ARM64)
  add_kernel_set(neon)
endif()
