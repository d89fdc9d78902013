foreach(example quickstart pick_precision own_kernel moe)
  fusedops_add_program(${example} ${example}.cpp)
endforeach()
# On the host back end, more optimization costs more in compiling than it saves in running.
target_compile_options(moe PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-Og>)

fusedops_add_program(trainer trainer/main.cpp)
target_compile_options(trainer PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O2>)
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(trainer PRIVATE CUDA::cublas CUDA::cublasLt)
elseif(FUSEDOPS_BACKEND STREQUAL "hip" AND CMAKE_HIP_ARCHITECTURES MATCHES "^(gfx942|gfx950)(:[^;]*)?$")
  target_compile_definitions(trainer PRIVATE TRAINER_HIP_TARGET=${CMAKE_MATCH_1})
endif()
