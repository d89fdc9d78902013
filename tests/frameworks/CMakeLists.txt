# A CTest test for each folder, so that the frameworks run side by side and never share a process.
cmake_minimum_required(VERSION 3.24)
project(fusedops_framework_tests NONE)
enable_testing()

# Most of the time goes to compiling, which one process does for one library at a time.
execute_process(COMMAND "${PYTHON}" -c "import xdist" RESULT_VARIABLE lacks_xdist ERROR_QUIET)
set(options -q -p no:cacheprovider)
if(NOT lacks_xdist)
  list(APPEND options --numprocesses auto --maxprocesses 6)
endif()

foreach(folder pytorch jax loader)
  add_test(NAME frameworks/${folder} COMMAND "${PYTHON}" -m pytest ${options} "${PROJECT_SOURCE_DIR}/${folder}")
  set_tests_properties(frameworks/${folder} PROPERTIES LABELS frameworks TIMEOUT 1800)
endforeach()
