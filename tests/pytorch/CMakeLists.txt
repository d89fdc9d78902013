# Our ops beside PyTorch's own. <name>_test.py loads the calls in <name>.cpp, and passes them PyTorch's tensors.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.py)
foreach(script ${scripts})
  string(REGEX REPLACE "_test\\.py$" "" name ${script})
  add_labelled_test(suites pytorch/${name} 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/${script}"
    "${CMAKE_CURRENT_BINARY_DIR}/libpytorch_${name}.so")
  set_tests_properties(suites/pytorch/${name} PROPERTIES SKIP_RETURN_CODE 77)
  if(lacks_pytorch)
    set_tests_properties(suites/pytorch/${name} PROPERTIES DISABLED ON)
    continue()
  endif()
  set_source_files_properties(${name}.cpp PROPERTIES LANGUAGE ${FUSEDOPS_LANGUAGE})
  add_library(pytorch_${name} MODULE ${name}.cpp)
  target_compile_options(pytorch_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  target_link_libraries(pytorch_${name} PRIVATE
    $<IF:$<STREQUAL:${FUSEDOPS_BACKEND},host>,fusedops::host,fusedops::fusedops> fusedops_warnings)
  add_dependencies(suite_programs pytorch_${name})
endforeach()
