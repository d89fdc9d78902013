# Which GPUs the library serves. A file that is compiled for others must make its own kernels, or it could get none
# for its GPU, or slower ones. Two tests see to that, since neither is enough alone.

# fusedops_architecture_type(<variable>): what `arch::native` is in the library. The declarations spell it out, so a
# `context` of another type does not match them. But sm_90 and sm_90a have one type, and so have all HIP targets.
function(fusedops_architecture_type variable)
  if(FUSEDOPS_BACKEND STREQUAL "host")
    set(${variable} "arch::host<arch::sm80>" PARENT_SCOPE)
  elseif(FUSEDOPS_BACKEND STREQUAL "hip")
    set(${variable} "arch::native" PARENT_SCOPE)
  else()
    # Only the compiler knows what `native`, `all` and its own flags come to.
    set(probe "${PROJECT_BINARY_DIR}/precompiled/probe")
    try_compile(fusedops_probe_compiles "${probe}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe.cu"
      COPY_FILE "${probe}.bin" OUTPUT_VARIABLE log)
    if(NOT fusedops_probe_compiles)
      message(FATAL_ERROR "fusedops cannot be precompiled for '${CMAKE_CUDA_ARCHITECTURES}':\n${log}")
    endif()
    file(STRINGS "${probe}.bin" found REGEX "fusedops_targets<[0-9, ]+>" LIMIT_COUNT 1)
    string(REGEX MATCH "<[0-9, ]+>" list "${found}")
    set(${variable} "detail::cuda_targets${list}" PARENT_SCOPE)
  endif()
endfunction()

# fusedops_serves_consumer(<variable>): a generator expression for whether the library has code for all architectures
# of the CMake target that links it.
function(fusedops_serves_consumer variable)
  if(FUSEDOPS_BACKEND STREQUAL "host")
    set(${variable} 1 PARENT_SCOPE)
    return()
  endif()
  set(served ${CMAKE_${FUSEDOPS_LANGUAGE}_ARCHITECTURES})
  if(FUSEDOPS_BACKEND STREQUAL "hip" AND NOT "${served}" MATCHES "^gfx[^;]+(;gfx[^;]+)*$")
    message(FATAL_ERROR "CMAKE_HIP_ARCHITECTURES is '${served}'. To precompile, it must name the targets, as in gfx942")
  endif()
  if(NOT served)  # flags would then choose the targets, and nothing would tell sm_90 from sm_90a
    message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES is '${served}'. To precompile, it must name the targets, as in 90a")
  endif()
  list(TRANSFORM served REPLACE "[+]" "[+]")  # as in gfx90a:xnack+
  list(JOIN served | served)
  set(wanted "$<TARGET_PROPERTY:${FUSEDOPS_LANGUAGE}_ARCHITECTURES>")
  set(lacking "$<FILTER:${wanted},EXCLUDE,^(${served})(-real|-virtual)?$>")
  set(${variable} "$<AND:$<BOOL:${wanted}>,$<STREQUAL:${lacking},>>" PARENT_SCOPE)
endfunction()
