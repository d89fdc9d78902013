# fusedops::fusedops is for CUDA and HIP sources. fusedops::host runs the same kernels on the CPU.

add_library(fusedops INTERFACE)
add_library(fusedops::fusedops ALIAS fusedops)
target_include_directories(fusedops INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(fusedops INTERFACE cxx_std_17)

add_library(fusedops_host INTERFACE)
add_library(fusedops::host ALIAS fusedops_host)
set_target_properties(fusedops_host PROPERTIES EXPORT_NAME host)
target_compile_definitions(fusedops_host INTERFACE FUSEDOPS_HOST)

# A project that never links fusedops::host must configure without Boost. An installed copy looks for it anew.
if(CMAKE_CXX_COMPILER_LOADED)
  find_package(Boost QUIET CONFIG COMPONENTS context)
endif()
if(TARGET Boost::context)
  set(fibers Boost::context)
else()
  set(fibers boost_context)
endif()
target_link_libraries(fusedops_host INTERFACE fusedops $<BUILD_INTERFACE:${fibers}> $<INSTALL_INTERFACE:Boost::context>)
