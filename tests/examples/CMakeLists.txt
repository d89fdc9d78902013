# The examples, run as a user runs them.

if(NOT TARGET trainer)
  return()
endif()

add_labelled_test(examples quickstart 60 quickstart)
set_tests_properties(examples/quickstart PROPERTIES PASS_REGULAR_EXPRESSION "y.0. = 0.400 2.800 0.400 2.800")

# These check their own results. On a GPU, the choice of precision depends on the target.
add_labelled_test(examples moe 60 moe)
add_labelled_test(examples own_kernel 60 own_kernel)
add_labelled_test(examples pick_precision 60 pick_precision)
if(FUSEDOPS_BACKEND STREQUAL "host")
  set_tests_properties(examples/pick_precision PROPERTIES
    PASS_REGULAR_EXPRESSION "sm_80: bf16\nsm_90: FP8, up to 448\ngfx942: FP8, up to 240")
endif()

add_labelled_test(examples trainer 300 python3 "${CMAKE_CURRENT_SOURCE_DIR}/trainer_test.py" $<TARGET_FILE:trainer>)

# The default model on a GPU. The host back end gets smaller ones, with sizes that fill no tile evenly.
if(FUSEDOPS_BACKEND STREQUAL "host")
  set(twin_sizes --window 4 --width 44 --hidden 52 --batch 100)
  set(layer_sizes --tokens 150 --width 40 --hidden 24 --top-k 4)
endif()
function(add_twin_test name)
  add_labelled_test(examples ${name} 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/twin_test.py" $<TARGET_FILE:trainer>
    --steps 100 --warmup 80 --val-bytes 1 --sample 0 ${twin_sizes} ${ARGN})
  set_tests_properties(examples/${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
add_twin_test(pytorch_twin)
add_twin_test(pytorch_twin_with_experts --experts 5 --aux-loss 0.1)

# Its program is slow to compile, and of no use without PyTorch.
execute_process(COMMAND python3 -c "import importlib.util; assert importlib.util.find_spec('torch')"
  RESULT_VARIABLE lacks_pytorch ERROR_QUIET)
add_labelled_test(examples moe_graph 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/moe_graph_test.py"
  "${CMAKE_CURRENT_BINARY_DIR}/moe_graph" ${layer_sizes})
if(lacks_pytorch)
  set_tests_properties(examples/moe_graph PROPERTIES DISABLED ON)
else()
  fusedops_add_program(moe_graph moe_graph.cpp)
  add_dependencies(moe moe_graph)  # so that building the examples builds it
endif()
