# fusedops::precompiled: explicit instantiations of the chosen ops. Its users' op headers declare them `extern`.

include("${CMAKE_CURRENT_LIST_DIR}/sources.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")

set(fusedops_precompiled_folder "${PROJECT_BINARY_DIR}/precompiled")
fusedops_architecture_type(architecture)
fusedops_serves_consumer(serves_consumer)
fusedops_write_sources(sources "${fusedops_precompiled_folder}" "${architecture}")
set_source_files_properties(${sources} PROPERTIES LANGUAGE ${FUSEDOPS_LANGUAGE})

# Never shared: ops are hidden symbols, so that each shared library runs its own kernels.
add_library(fusedops_precompiled STATIC ${sources})
add_library(fusedops::precompiled ALIAS fusedops_precompiled)
set_target_properties(fusedops_precompiled PROPERTIES
  EXPORT_NAME precompiled POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF ${FUSEDOPS_LANGUAGE}_STANDARD 17)
target_include_directories(fusedops_precompiled INTERFACE "$<BUILD_INTERFACE:${fusedops_precompiled_folder}/include>")
target_compile_definitions(fusedops_precompiled INTERFACE "$<${serves_consumer}:FUSEDOPS_PRECOMPILED>")
if(FUSEDOPS_BACKEND STREQUAL "host")
  target_link_libraries(fusedops_precompiled PUBLIC fusedops_host)
else()
  target_link_libraries(fusedops_precompiled PUBLIC fusedops)
endif()

string(JOIN " " ops ${fusedops_chosen_ops})
string(JOIN " " dtypes ${FUSEDOPS_DTYPES})
string(JOIN " " targets ${FUSEDOPS_BACKEND} ${CMAKE_${FUSEDOPS_LANGUAGE}_ARCHITECTURES})
set(fusedops_precompiled_summary "fusedops::precompiled has ${ops}, in ${dtypes}, for ${targets}")
message(STATUS "${fusedops_precompiled_summary}")
