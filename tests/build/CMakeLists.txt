# The promises that are kept or broken when a user compiles and links. These tests run the compilers themselves, so
# they are a project of their own that spans all back ends. Labels:
#   builds       needs no GPU
#   more-builds  the same, for what takes too long to run on every change
#   gpu-builds   runs what it built on a GPU
cmake_minimum_required(VERSION 3.24)
project(fusedops_build_tests LANGUAGES NONE)
enable_testing()

set(BACKENDS host cuda hip CACHE STRING "The back ends whose compilers are set up")
option(HAS_GPU "Whether CUDA programs can run" OFF)

set(cuda_targets sm_75 sm_80 sm_89 sm_90a sm_100 sm_120)
set(hip_targets gfx90a gfx942 gfx950 gfx1100)
set(main_targets sm_90a gfx942)

# add_script_test(<label> <script> [arguments...]): runs <script>_test.py in a folder of its own.
function(add_script_test label script)
  string(JOIN / name ${label} ${script} ${ARGN})
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${name}")
  add_test(NAME ${name} COMMAND python3 "${PROJECT_SOURCE_DIR}/${script}_test.py" ${ARGN}
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}/${name}")
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1200 ENVIRONMENT
    "CXX=$ENV{CXX};CUDACXX=$ENV{CUDACXX};HIPCXX=$ENV{HIPCXX};HIPFLAGS=$ENV{HIPFLAGS};MPI_INCLUDE=$ENV{MPI_INCLUDE}")
endfunction()

foreach(backend ${BACKENDS})
  if(NOT backend STREQUAL "host")
    add_script_test(builds suites ${backend} examples)
    add_script_test(more-builds suites ${backend} tests)
    add_script_test(more-builds headers ${backend} shared)
    add_script_test(more-builds consumer ${backend} package)
    add_script_test(more-builds renamed_copy ${backend})
    add_script_test(more-builds precompiled ${backend})
  endif()
  foreach(target ${${backend}_targets})
    if(target IN_LIST main_targets)
      add_script_test(builds target ${target} heavy)
    else()
      add_script_test(builds target ${target})
      add_script_test(more-builds target ${target} heavy)
    endif()
  endforeach()
  foreach(script headers messages guest)
    add_script_test(builds ${script} ${backend})
  endforeach()
  add_script_test(more-builds precompiled_fallback ${backend})
  add_script_test(more-builds precompiled_ops ${backend})
endforeach()

add_script_test(builds structure)
add_script_test(builds package)
add_script_test(builds headers plain)
add_script_test(builds messages plain)

if("host" IN_LIST BACKENDS)
  add_script_test(builds first_call host run)
  add_script_test(builds consumer host fetch)
  add_script_test(builds consumer host archive)
  add_script_test(more-builds consumer host subdirectory)
  add_script_test(more-builds consumer host package)
  add_script_test(builds renamed_copy host)
  add_script_test(builds precompiled host run)
  add_script_test(builds precompiled_options)
  add_script_test(more-builds precompiled_options instantiate)
  add_script_test(builds vendored_copies host)
endif()

if("cuda" IN_LIST BACKENDS)
  add_script_test(builds first_call cuda)
  add_script_test(builds consumer cuda subdirectory)
  if(HAS_GPU)
    add_script_test(gpu-builds first_call cuda run)
    add_script_test(gpu-builds vendored_copies cuda)
    add_script_test(gpu-builds precompiled cuda run)
    add_script_test(gpu-builds other_architecture)
  endif()
endif()
