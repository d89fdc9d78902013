// Leaves the list of targets in its program, where CMake reads it without running it.
#if !defined(__CUDA_ARCH_LIST__)
#error "fusedops: precompiling for CUDA needs nvcc"
#endif

#define FUSEDOPS_QUOTE(...) #__VA_ARGS__
#define FUSEDOPS_EXPAND(...) FUSEDOPS_QUOTE(__VA_ARGS__)

// The index keeps the text from being optimized away.
int main(int count, char**) { return ("fusedops_targets<" FUSEDOPS_EXPAND(__CUDA_ARCH_LIST__) ">")[count]; }
