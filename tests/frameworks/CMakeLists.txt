# A CTest test for each folder, so that the frameworks run side by side and never share a process.
cmake_minimum_required(VERSION 3.24)
project(fusedops_framework_tests NONE)
enable_testing()

foreach(folder pytorch jax loader)
  add_test(NAME frameworks/${folder} COMMAND "${PYTHON}" -m pytest -q -p no:cacheprovider "${PROJECT_SOURCE_DIR}/${folder}")
  set_tests_properties(frameworks/${folder} PROPERTIES LABELS frameworks TIMEOUT 1800)
endforeach()
