# A user's project of one source file, for one back end. consumers.py copies it out of the checkout.
#   WAY       subdirectory, fetch or package
#   FROM      the folder or URL of the first two
#   LANGUAGE  CXX, CUDA or HIP. It is the only one, as it may be in a user's project.
#   LIBRARY   fusedops, host or precompiled
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES ${LANGUAGE})

if(NOT LANGUAGE STREQUAL "CXX")
  set(CMAKE_DISABLE_FIND_PACKAGE_Boost ON)  # only the host back end may need it
endif()

if(WAY STREQUAL "subdirectory")
  add_subdirectory("${FROM}" fusedops)
elseif(WAY STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(fusedops GIT_REPOSITORY "${FROM}" GIT_TAG release)
  FetchContent_MakeAvailable(fusedops)
elseif(LIBRARY STREQUAL "fusedops")
  find_package(fusedops REQUIRED)
else()
  find_package(fusedops REQUIRED COMPONENTS ${LIBRARY})
endif()

if(NOT WAY STREQUAL "package")
  get_directory_property(targets DIRECTORY "${fusedops_SOURCE_DIR}" BUILDSYSTEM_TARGETS)
  get_directory_property(folders DIRECTORY "${fusedops_SOURCE_DIR}" SUBDIRECTORIES)
  list(REMOVE_ITEM targets fusedops fusedops_host fusedops_${LIBRARY})
  if(targets OR folders)
    message(FATAL_ERROR "fusedops adds more than its libraries to a user's build: ${targets} ${folders}")
  endif()
endif()

set_source_files_properties(main.cpp PROPERTIES LANGUAGE ${LANGUAGE})
add_library(code OBJECT main.cpp)
set_target_properties(code PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(code PUBLIC fusedops::${LIBRARY})

add_executable(program)
add_library(extension SHARED)
target_link_libraries(program PRIVATE code)
target_link_libraries(extension PRIVATE code)
