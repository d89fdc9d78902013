# The library that bench/harness loads.
if(NOT FUSEDOPS_BACKEND STREQUAL "cuda")
  message(FATAL_ERROR "The benchmark needs FUSEDOPS_BACKEND=cuda")
endif()

file(GLOB sources CONFIGURE_DEPENDS calls/*.cpp)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
add_library(bench_calls MODULE ${sources})
target_link_libraries(bench_calls PRIVATE fusedops::fusedops fusedops_warnings)
