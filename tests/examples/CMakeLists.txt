# The examples, run as a user runs them.

if(NOT TARGET trainer)
  return()
endif()

add_labelled_test(examples quickstart 60 quickstart)
set_tests_properties(examples/quickstart PROPERTIES PASS_REGULAR_EXPRESSION "y.0. = 0.400 2.800 0.400 2.800")

# These check their own results. On a GPU, the choice of precision depends on the target.
add_labelled_test(examples moe 60 moe)
add_labelled_test(examples attention_block 120 attention_block)
add_labelled_test(examples own_kernel 60 own_kernel)
add_labelled_test(examples pick_precision 60 pick_precision)
if(FUSEDOPS_BACKEND STREQUAL "host")
  set_tests_properties(examples/pick_precision PROPERTIES
    PASS_REGULAR_EXPRESSION "sm_80: bf16\nsm_90: FP8, up to 448\ngfx942: FP8, up to 240")
endif()

foreach(name trainer checkpoint)
  add_labelled_test(examples ${name} 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py" $<TARGET_FILE:trainer>)
endforeach()

add_labelled_test(examples ranks 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/ranks_test.py" $<TARGET_FILE:trainer>
  "${MPIEXEC_EXECUTABLE}")
set_tests_properties(examples/ranks PROPERTIES ENVIRONMENT "${mpi_environment}")
if(NOT MPI_CXX_FOUND)
  set_tests_properties(examples/ranks PROPERTIES DISABLED ON)
endif()

# The default model on a GPU. The host back end gets smaller ones, with sizes that fill no tile evenly.
if(FUSEDOPS_BACKEND STREQUAL "host")
  set(twin_sizes --heads 2 --width 48 --hidden 52 --context 35 --batch 3 --lr 0.002)
  set(layer_sizes --tokens 150 --width 40 --hidden 24 --top-k 4)
else()
  # At the preset's rate this model is chaotic: rounding the twin's initial weights moves its own losses by over 1%.
  set(twin_sizes --lr 0.0002)
endif()
function(add_twin_test name)
  add_labelled_test(examples ${name} 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/twin_test.py" $<TARGET_FILE:trainer>
    --steps 100 --warmup 80 --val-windows 1 ${twin_sizes} ${ARGN})
  set_tests_properties(examples/${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
add_twin_test(pytorch_twin --dropout 0)
add_twin_test(pytorch_twin_with_grouped_queries_and_dropout --kv-heads 1 --dropout 0.2)
add_twin_test(pytorch_twin_with_experts --experts 5 --aux-loss 0.1 --dropout 0)

add_labelled_test(examples moe_graph 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/moe_graph_test.py"
  "${CMAKE_CURRENT_BINARY_DIR}/moe_graph" ${layer_sizes})
if(lacks_pytorch)
  set_tests_properties(examples/moe_graph PROPERTIES DISABLED ON)
else()
  fusedops_add_program(moe_graph moe_graph.cpp)
  add_dependencies(moe moe_graph)  # so that building the examples builds it
endif()
