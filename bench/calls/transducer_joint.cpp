#include <fusedops/ops/transducer/transducer_joint.hpp>

#include "transducer.hpp"

namespace {

fo::transducer_joint_options options_for(index_t drops) {
  return {.relu = true, .dropout = {.probability = drops != 0 ? 0.25F : 0}};
}

}  // namespace

extern "C" {

const char* transducer_joint(const setting* on, const samples* of, index_t cols, index_t drops, bf16* f, bf16* g,
                             bf16* y) {
  return report(fo::transducer_joint(on->context(), fo::matrix(f, of->f_rows(), cols),
                                     fo::matrix(g, of->g_rows(), cols), of->layout(), fo::matrix(y, of->rows, cols),
                                     options_for(drops)));
}

const char* transducer_joint_backward(const setting* on, const samples* of, index_t cols, index_t drops, bf16* dy,
                                      bf16* f, bf16* g, bf16* df, bf16* dg) {
  return report(fo::transducer_joint_backward(on->context(), fo::matrix(dy, of->rows, cols),
                                              fo::matrix(f, of->f_rows(), cols), fo::matrix(g, of->g_rows(), cols),
                                              of->layout(), fo::matrix(df, of->f_rows(), cols),
                                              fo::matrix(dg, of->g_rows(), cols), options_for(drops)));
}
}
