# Every *_test.cpp is a program of its own, and a CTest test under each label that applies to it:
#   suites               all cases but the huge ones
#   huge                 the doctest suite "huge"
#   memcheck, racecheck  small cases under compute-sanitizer
#   fast-math            the suites whose arithmetic it could change, compiled with --use_fast_math by the target
#                        fast_math_programs

# A copy, because the assembled HIP compiler has system headers of its own and must see no others.
find_file(DOCTEST_HEADER doctest/doctest.h HINTS ENV CPATH REQUIRED)
configure_file("${DOCTEST_HEADER}" vendor/doctest/doctest.h COPYONLY)

# Plain C++ on every back end: nvcc takes several times as long over it.
function(add_runner runner source)
  add_library(${runner} OBJECT ${source})
  target_include_directories(${runner} PUBLIC "${PROJECT_SOURCE_DIR}/tests")
  target_include_directories(${runner} SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/tests/vendor")
  target_compile_options(${runner} PRIVATE -O0)
  target_link_libraries(${runner} PRIVATE fusedops_warnings)
endfunction()
add_runner(test_main main.cpp)

function(add_suite_program program source runner)
  fusedops_add_program(${program} ${source})
  target_link_libraries(${program} PRIVATE ${runner})
  # On the host back end, more optimization costs more in compiling than it saves in running.
  target_compile_options(${program} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-Og>)
  if(TARGET common_headers AND NOT program STREQUAL "common_headers")
    target_precompile_headers(${program} REUSE_FROM common_headers)
  endif()
endfunction()

# Reading these takes a second in each suite. The linters and the GPU builds still find an include that a suite lacks.
if(FUSEDOPS_BACKEND STREQUAL "host")
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_suite_program(common_headers "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp" test_main)
  target_precompile_headers(common_headers PRIVATE <doctest/doctest.h> <fusedops/arch/call.hpp>
    <algorithm> <functional> <map> <memory> <mutex> <optional> <ostream> <stdexcept> <string> <thread> <vector>)
endif()

# add_labelled_test(<label> <name> <seconds> <command...>)
function(add_labelled_test label name seconds)
  add_test(NAME ${label}/${name} COMMAND ${ARGN})
  set_tests_properties(${label}/${name} PROPERTIES LABELS ${label} TIMEOUT ${seconds})
  # These start last. Their long turns on the GPU make a suite that often waits for it ten times slower.
  if(label STREQUAL "racecheck")
    set_tests_properties(${label}/${name} PROPERTIES COST -1)
  endif()
endfunction()

function(add_huge_test name program)
  add_labelled_test(huge ${name} 1800 ${program} --test-suite=huge)
  # Two at once may not fit in memory.
  set_tests_properties(huge/${name} PROPERTIES RESOURCE_LOCK memory SKIP_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

# For Open MPI: as root too, more ranks than cores, which then take turns, and no network. It leaks at exit.
set(mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
  ASAN_OPTIONS=detect_leaks=0)

# add_ranks_test(<label> <name> <ranks> <command...>)
function(add_ranks_test label name ranks)
  add_labelled_test(${label} ${name} 600 "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${ARGN})
  set_tests_properties(${label}/${name} PROPERTIES ENVIRONMENT "${mpi_environment}")
endfunction()

# The tests of bad arguments provoke API errors on purpose, and some suites never touch the GPU.
set(sanitizer_options --error-exitcode 1 --report-api-errors no --require-cuda-init no)

function(add_sanitizer_tests name program)
  foreach(tool memcheck racecheck)
    # Under racecheck, one case can take two minutes while other suites share the GPU.
    add_labelled_test(${tool} ${name} 1200 "${COMPUTE_SANITIZER}" --tool ${tool} ${sanitizer_options}
      $<TARGET_FILE:${program}> --test-suite-exclude=huge)
    set_tests_properties(${tool}/${name} PROPERTIES ENVIRONMENT FUSEDOPS_TEST_SMALL=1)
  endforeach()
endfunction()

function(add_fast_math_test name program source)
  add_suite_program(${program} ${source} test_main)
  set_target_properties(${program} PROPERTIES EXCLUDE_FROM_ALL ON)
  target_compile_options(${program} PRIVATE --use_fast_math)
  add_dependencies(fast_math_programs ${program})
  add_labelled_test(fast-math ${name} 600 ${program} --test-suite-exclude=huge)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  core/*_test.cpp arch/*_test.cpp device/*_test.cpp scaling/*_test.cpp ops/*_test.cpp dist/*_test.cpp)
list(FILTER sources EXCLUDE REGEX "^dist/(nccl_gpu|.*_ranks)_test")  # dist/CMakeLists.txt has these
if(FUSEDOPS_BACKEND STREQUAL "host")
  list(FILTER sources EXCLUDE REGEX "_gpu_test\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "_host_test\\.cpp$")
endif()
if(CMAKE_CXX_FLAGS MATCHES "FUSEDOPS_TEST_FEWER_KERNELS")
  # It is slow to compile with the sanitizers, and tests values: the quantize suites make the same accesses.
  list(REMOVE_ITEM sources scaling/conversions_test.cpp)
endif()
if(NOT FUSEDOPS_BACKEND STREQUAL "cuda")
  list(FILTER sources EXCLUDE REGEX "cublaslt")
endif()

add_custom_target(suite_programs)
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  add_custom_target(fast_math_programs)
  set(COMPUTE_SANITIZER "$ENV{COMPUTE_SANITIZER}")
  if(NOT COMPUTE_SANITIZER)
    set(COMPUTE_SANITIZER compute-sanitizer)
  endif()
endif()

foreach(source ${sources})
  string(REGEX REPLACE "_test\\.cpp$" "" name ${source})
  string(MAKE_C_IDENTIFIER ${name}_test program)
  add_suite_program(${program} ${source} test_main)
  add_dependencies(suite_programs ${program})
  add_labelled_test(suites ${name} 600 ${program} --test-suite-exclude=huge)
  if(name MATCHES "^ops/norm/")  # the longest start first, so that no core idles at the end
    set_tests_properties(suites/${name} PROPERTIES COST 100)
  endif()
  if(name MATCHES "^core/")  # it has no kernels
    continue()
  elseif(name MATCHES "cublaslt")  # the sanitizers would mostly check NVIDIA's kernels
    target_link_libraries(${program} PRIVATE CUDA::cublasLt)
    continue()
  endif()
  add_huge_test(${name} ${program})
  if(FUSEDOPS_BACKEND STREQUAL "cuda")
    add_sanitizer_tests(${name} ${program})
    if(name MATCHES "^(scaling|ops/[^/]+)/" AND NOT name MATCHES "^ops/(gemm|embedding)/")
      add_fast_math_test(${name} ${program}_fast_math ${source})
    endif()
  endif()
endforeach()

add_subdirectory(dist)

# The programs that are compared with PyTorch are slow to compile, and of no use without it.
execute_process(COMMAND python3 -c "import importlib.util; assert importlib.util.find_spec('torch')"
  RESULT_VARIABLE lacks_pytorch ERROR_QUIET)
# Python cannot load a library that was built with ASan.
if(NOT FUSEDOPS_BACKEND STREQUAL "hip" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_subdirectory(pytorch)
endif()
if(FUSEDOPS_BACKEND STREQUAL "cuda")
  add_subdirectory(ops/attention/accuracy)
endif()

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/examples/CMakeLists.txt")
  add_subdirectory(examples)
endif()
