// The layers that combine statistics across ranks. They share a program, as starting the ranks takes longer than a
// case.
#include "layers/amax_cases.hpp"
#include "layers/sync_batch_norm_cases.hpp"
#include "layers/vocab_parallel_cases.hpp"
