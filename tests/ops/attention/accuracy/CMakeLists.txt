# Attention's error beside PyTorch's.
add_labelled_test(suites ops/attention/accuracy 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/accuracy_test.py"
  "${CMAKE_CURRENT_BINARY_DIR}/libattention_accuracy.so")
set_tests_properties(suites/ops/attention/accuracy PROPERTIES SKIP_RETURN_CODE 77)
if(lacks_pytorch)
  set_tests_properties(suites/ops/attention/accuracy PROPERTIES DISABLED ON)
  return()
endif()

set_source_files_properties(f16.cpp bf16.cpp PROPERTIES LANGUAGE CUDA)
add_library(attention_accuracy MODULE f16.cpp bf16.cpp)
target_link_libraries(attention_accuracy PRIVATE fusedops::fusedops fusedops_warnings)
add_dependencies(suite_programs attention_accuracy)
