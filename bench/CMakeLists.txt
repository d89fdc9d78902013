# The libraries that bench/harness loads, one for each family of cases. It builds those that it needs.
if(NOT FUSEDOPS_BACKEND STREQUAL "cuda")
  message(FATAL_ERROR "The benchmark needs FUSEDOPS_BACKEND=cuda")
endif()

function(add_calls family pattern)
  file(GLOB sources CONFIGURE_DEPENDS calls/${pattern}.cpp)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
  add_library(bench_${family} MODULE ${sources})
  target_link_libraries(bench_${family} PRIVATE fusedops::fusedops fusedops_warnings)
endfunction()

foreach(family activation attention batch_norm ceiling dropout embedding focal fused_fp8 gemm host_cost linear_loss loss
    merge moe multi_tensor norm optim quantize rope softmax transducer)
  add_calls(${family} ${family}*)
endforeach()

# The portable main loop, as code for sm_80 has it. The driver compiles it for the GPU at hand.
add_calls(gemm_sm80 gemm_bf16*)
set_target_properties(bench_gemm_sm80 PROPERTIES CUDA_ARCHITECTURES 80-virtual)
