# A user's project that vendors fusedops. BACKEND is host or cuda.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(BACKEND STREQUAL "cuda")
  enable_language(CUDA)
  set(CMAKE_DISABLE_FIND_PACKAGE_Boost ON)  # only the host back end may need it
  set_source_files_properties(../programs/first_call.cpp PROPERTIES LANGUAGE CUDA)
  set(library fusedops::fusedops)
else()
  set(library fusedops::host)
endif()

add_subdirectory(../../.. fusedops)

get_directory_property(targets DIRECTORY ../../.. BUILDSYSTEM_TARGETS)
get_directory_property(folders DIRECTORY ../../.. SUBDIRECTORIES)
if(folders OR NOT targets STREQUAL "fusedops;fusedops_host")
  message(FATAL_ERROR "fusedops adds more than its two libraries to a user's build: ${targets} ${folders}")
endif()

add_executable(first_call ../programs/first_call.cpp)
target_link_libraries(first_call PRIVATE ${library})
