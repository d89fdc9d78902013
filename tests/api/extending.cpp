// Inputs, outputs and kernels of one's own.
#include <fusedops/arch/launch.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "pins.hpp"

namespace api::extending {

struct own_input {
  using value_type = fo::bf16;
  matrix_in view;
  matrix_out copy;
  floats_in row_factors;
  floats_out row_notes;
  FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {view.rows, view.cols}; }
  void declare(fo::operands& call, const char* name) const {
    call.require(row_factors.size == view.rows, "%s needs %lld factors", name, view.rows);
    call.reads(name, view);
    call.writes("copy", copy);
    call.reads_elements("row_factors", row_factors);
    call.writes_elements("row_notes", row_notes);
  }
  template <class Site>
  FUSEDOPS_DEVICE fo::pack<value_type, Site::size> load(const Site& at) const {
    return fo::load_pack(view, at);
  }
  template <class Site>
  FUSEDOPS_DEVICE void after_load(const Site& at, const fo::pack<value_type, Site::size>& stored) const {
    fo::store_pack(copy, at, stored);
  }
  template <class Site>
  FUSEDOPS_DEVICE fo::pack<value_type, Site::size> reload(const Site& at) const {
    return fo::load_pack(copy, at);
  }
};

struct own_output {
  matrix_out view;
  FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {view.rows, view.cols}; }
  void declare(fo::operands& call, const char* name) const { call.writes(name, view); }
  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, fo::floats<Site::size> values) const {
    has_type<fo::index_t>(at.row);
    has_type<fo::index_t>(at.col);
    has_type<int>(at.count);
    values[0] += 1;
    const fo::pack<fo::bf16, Site::size> stored = fo::to_pack<fo::bf16>(values);
    has_type<fo::floats<Site::size>>(fo::to_floats(stored));
    fo::store_pack(view, at, stored);
  }
};

inline void through_own_types(const fo::context& ctx, const own_input& x, const own_output& y) {
  has_type<fo::status>(fo::rms_norm(ctx, x, fo::none, y));
}

struct own_kernel {
  static constexpr int max_threads = 128;
  matrix_in x, logits, dy;
  vector_in weight, bias;
  matrix_out y, dx, dlogits;
  fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> q;
  fo::index_t label;

  FUSEDOPS_DEVICE void operator()(fo::index_t row) const {
    has_type<int>(fo::device::thread_index());
    has_type<int>(fo::device::block_threads());
    has_type<int>(fo::device::wave_size());
    has_type<float>(fo::device::shuffle(1.0F, 0));
    fo::device::sync_block();
    fo::device::sync_wave();

    fo::device::team_scratch* scratch = fo::device::shared<fo::device::team_scratch>(0, 1);
    const fo::device::team threads = row % 2 == 0 ? fo::device::team::of_wave() : fo::device::team::of_block(*scratch);
    has_type<int>(threads.lane());
    has_type<int>(threads.lanes());

    fo::device::quantize(threads, row, x, q);
    call(threads, row, fo::rms_norm_options{});
    call(threads, row, fo::layer_norm_options{});
    call(threads, row, fo::cross_entropy_options{});
    call(threads, row, fo::softmax_options{});
  }

  FUSEDOPS_DEVICE void call(fo::device::team threads, fo::index_t row, const fo::rms_norm_options& options) const {
    fo::device::rms_norm(threads, row, x, weight, y, options);
    fo::device::rms_norm(threads, row, x, weight, y);
  }
  FUSEDOPS_DEVICE void call(fo::device::team threads, fo::index_t row, const fo::layer_norm_options& options) const {
    fo::device::layer_norm(threads, row, x, weight, bias, y, options);
    fo::device::layer_norm(threads, row, x, weight, bias, y);
  }
  FUSEDOPS_DEVICE void call(fo::device::team threads, fo::index_t row, const fo::cross_entropy_options& options) const {
    has_type<float>(fo::device::cross_entropy(threads, row, logits, label, options));
    has_type<float>(fo::device::cross_entropy(threads, row, logits, label));
    has_type<float>(fo::device::cross_entropy_with_grad(threads, row, logits, label, dlogits, options));
    has_type<float>(fo::device::cross_entropy_with_grad(threads, row, logits, label, dlogits));
  }
  FUSEDOPS_DEVICE void call(fo::device::team threads, fo::index_t row, const fo::softmax_options& options) const {
    fo::device::softmax(threads, row, x, y, options);
    fo::device::softmax(threads, row, x, y);
    fo::device::log_softmax(threads, row, x, y, options);
    fo::device::log_softmax(threads, row, x, y);
    fo::device::softmax_backward(threads, row, dy, y, dx, options);
    fo::device::softmax_backward(threads, row, dy, y, dx);
    fo::device::log_softmax_backward(threads, row, dy, y, dx, options);
    fo::device::log_softmax_backward(threads, row, dy, y, dx);
  }
};

inline void launching(const fo::context& ctx, const char* name, const fo::launch_shape& shape,
                      const own_kernel& kernel) {
  has_type<fo::status>(fo::launch(ctx, name, shape, kernel));
}

const test defaults([] {
  fo::launch_shape shape;
  begins_with(shape, member<fo::index_t>(shape.blocks, 1), member<int>(shape.threads, 1),
              member<int>(shape.shared_bytes, 0));
});

}  // namespace api::extending
