foreach(example quickstart pick_precision own_kernel)
  fusedops_add_program(${example} ${example}.cpp)
endforeach()

fusedops_add_program(trainer trainer/main.cpp)
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(trainer PRIVATE CUDA::cublas CUDA::cublasLt)
endif()
