# How the project's own programs are compiled. Their sources are .cpp files, whatever FUSEDOPS_BACKEND is.

enable_language(CXX)

# On Hopper `native` means plain sm_90, which lacks the instructions of the fast matrix products.
if(CMAKE_CUDA_ARCHITECTURES STREQUAL "native" AND "90-real" IN_LIST CMAKE_CUDA_ARCHITECTURES_NATIVE)
  string(REPLACE "90-real" "90a-real" CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
endif()

foreach(language CXX ${FUSEDOPS_LANGUAGE})
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_EXTENSIONS OFF)
endforeach()

find_package(Threads REQUIRED)

# Optional. Its own flags are for plain C++, so this target takes only what every compiler understands.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_library(fusedops_mpi INTERFACE)
  target_include_directories(fusedops_mpi SYSTEM INTERFACE ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(fusedops_mpi INTERFACE ${MPI_CXX_COMPILE_DEFINITIONS})
  target_link_libraries(fusedops_mpi INTERFACE ${MPI_CXX_LIBRARIES})
endif()

# Optional too.
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  find_package(CUDAToolkit REQUIRED)
  find_path(NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS "${CUDAToolkit_LIBRARY_DIR}" "${CUDAToolkit_LIBRARY_ROOT}/lib")
  if(NCCL_INCLUDE AND NCCL_LIBRARY)
    add_library(fusedops_nccl INTERFACE)
    target_include_directories(fusedops_nccl SYSTEM INTERFACE "${NCCL_INCLUDE}")
    target_link_libraries(fusedops_nccl INTERFACE "${NCCL_LIBRARY}")
  endif()
endif()

add_library(fusedops_warnings INTERFACE)
target_compile_options(fusedops_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX,HIP>:-Wall;-Wextra;-Werror>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")

# fusedops_add_program(<name> <sources...>): an executable for the chosen back end, with warnings as errors.
function(fusedops_add_program name)
  add_executable(${name} ${ARGN})
  set(sources ${ARGN})
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES LANGUAGE ${FUSEDOPS_LANGUAGE})
  target_link_libraries(${name} PRIVATE
    $<IF:$<STREQUAL:${FUSEDOPS_BACKEND},host>,fusedops::host,fusedops::fusedops> fusedops_warnings Threads::Threads)
endfunction()
