fusedops_add_program(quickstart quickstart.cpp)

fusedops_add_program(trainer trainer/main.cpp)
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(trainer PRIVATE CUDA::cublas)
endif()
