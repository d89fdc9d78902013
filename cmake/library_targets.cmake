# fusedops::fusedops is for CUDA and HIP sources. fusedops::host runs the same kernels on the CPU.

add_library(fusedops INTERFACE)
add_library(fusedops::fusedops ALIAS fusedops)
target_include_directories(fusedops INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_features(fusedops INTERFACE cxx_std_17)

add_library(fusedops_host INTERFACE)
add_library(fusedops::host ALIAS fusedops_host)
target_compile_definitions(fusedops_host INTERFACE FUSEDOPS_HOST)
target_link_libraries(fusedops_host INTERFACE fusedops)

# A project that never links fusedops::host must configure without Boost.
find_package(Boost QUIET CONFIG COMPONENTS context)
if(TARGET Boost::context)
  target_link_libraries(fusedops_host INTERFACE Boost::context)
else()
  target_link_libraries(fusedops_host INTERFACE boost_context)
endif()
