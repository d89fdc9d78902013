// Dispatch and combine across ranks. The cases share one program, and so their kernels.
#include "expert_parallel/error_cases.hpp"
#include "expert_parallel/layer_cases.hpp"
#include "expert_parallel/mirror_cases.hpp"
#include "expert_parallel/trip_cases.hpp"
