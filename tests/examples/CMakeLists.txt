# The examples, run as a user runs them.

if(NOT TARGET trainer)
  return()
endif()

add_labelled_test(examples quickstart 60 quickstart)
set_tests_properties(examples/quickstart PROPERTIES PASS_REGULAR_EXPRESSION "y.0. = 0.400 2.800 0.400 2.800")

# Both check their own results. On a GPU, the choice of precision depends on the target.
add_labelled_test(examples own_kernel 60 own_kernel)
add_labelled_test(examples pick_precision 60 pick_precision)
if(FUSEDOPS_BACKEND STREQUAL "host")
  set_tests_properties(examples/pick_precision PROPERTIES
    PASS_REGULAR_EXPRESSION "sm_80: bf16\nsm_90: FP8, up to 448\ngfx942: FP8, up to 240")
endif()

add_labelled_test(examples trainer 300 python3 "${CMAKE_CURRENT_SOURCE_DIR}/trainer_test.py" $<TARGET_FILE:trainer>)

# The default model on a GPU. The host back end gets a smaller one, with sizes that fill no tile evenly.
if(FUSEDOPS_BACKEND STREQUAL "host")
  set(twin_sizes --window 4 --width 44 --hidden 52 --batch 100)
endif()
add_labelled_test(examples pytorch_twin 600 python3 "${CMAKE_CURRENT_SOURCE_DIR}/twin_test.py" $<TARGET_FILE:trainer>
  --steps 100 --warmup 80 --val-bytes 1 --sample 0 ${twin_sizes})
set_tests_properties(examples/pytorch_twin PROPERTIES SKIP_RETURN_CODE 77)
