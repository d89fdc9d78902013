# A user's project, which sees nothing of fusedops but the package in the active conda environment.
cmake_minimum_required(VERSION 3.24)
project(fusedops_package_test LANGUAGES CXX)

option(HOST "Build a program for the host back end" OFF)

# Only there, so that another copy on the machine cannot pass the test.
set(location PATHS "$ENV{CONDA_PREFIX}" NO_DEFAULT_PATH)

if(HOST)
  find_package(fusedops ${VERSION} EXACT REQUIRED COMPONENTS host ${location})
  add_executable(normalize normalize.cpp)
  target_link_libraries(normalize PRIVATE fusedops::host)
else()
  find_package(fusedops ${VERSION} EXACT REQUIRED ${location})
  if(NOT TARGET fusedops::fusedops)
    message(FATAL_ERROR "the package does not define fusedops::fusedops")
  endif()
endif()
