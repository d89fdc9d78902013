// Sharding rules. Callers give tensors and axes by name, so the names and their order are promised too. This file also
// compiles without a back end.
#include <string>
#include <string_view>
#include <vector>

#include <fusedops/dist/sharding.hpp>

#include "pins.hpp"

namespace api::sharding_rules {

namespace sh = fo::sharding;

static_assert(count_from_zero({sh::split::freely, sh::split::with_offset, sh::split::never}));
static_assert(count_from_zero({sh::combine::none, sh::combine::sum, sh::combine::max, sh::combine::max_before_cast}));
static_assert(count_from_zero({sh::rope_positions::by_index, sh::rope_positions::given}));
static_assert(count_from_zero({sh::group_matrices::k_by_n, sh::group_matrices::n_by_k}));
static_assert(sh::rms_norm().ok() && !sh::without(sh::rms_norm(), "no such tensor").ok());

/// `expected` lists each tensor with its axes, and has > before an output.
inline void expect_tensors(const sh::rule& rule, std::string_view expected, location where = location()) {
  std::string found;
  for (const sh::tensor& tensor : rule.tensors) {
    found.append(found.empty() ? "" : " ").append(tensor.is_output ? ">" : "").append(std::string_view(tensor.name)) +=
        ':';
    for (const sh::dimension& dimension : tensor.dimensions) {
      found += dimension.axis;
      if (dimension.inner != 0) found += dimension.inner;
    }
  }
  expect(rule.ok() && found == expected, ("the tensors are now " + found).c_str(), where);
}

const test rules([] {
  expect_tensors(sh::quantize(), "x:mc >y:mc");
  expect_tensors(sh::quantize("b s"), "x:bsc >y:bsc");
  expect_tensors(sh::dequantize<fo::mx_scaled<>>(), "x:mc >y:mc x_scales:mc");
  expect_tensors(sh::amax(), "x:mc >amax:");
  expect_tensors(sh::rms_norm(), "x:mc weight:c >y:mc >rstd:m");
  expect_tensors(sh::rms_norm_backward(), "dy:mc x:mc weight:c rstd:m >dx:mc >dweight:c");
  expect_tensors(sh::layer_norm(), "x:mc weight:c bias:c >y:mc >mean:m >rstd:m");
  expect_tensors(sh::layer_norm_backward(), "dy:mc x:mc weight:c mean:m rstd:m >dx:mc >dweight:c >dbias:c");
  expect_tensors(sh::softmax(), "x:mc >y:mc");
  expect_tensors(sh::softmax("b s", fo::causal), "x:bsc >y:bsc");
  expect_tensors(sh::softmax_backward(), "dy:mc y:mc >dx:mc");
  expect_tensors(sh::activate(), "x:mc >y:mc");
  expect_tensors(sh::activate_backward(), "dy:mc x:mc >dx:mc");
  expect_tensors(sh::gated(), "gate:mc up:mc >y:mc");
  expect_tensors(sh::gated_backward(), "dy:mc gate:mc up:mc >dgate:mc >dup:mc");
  expect_tensors(sh::packed_gated(), "x:mpc >y:mc");
  expect_tensors(sh::packed_gated_backward(), "dy:mc x:mpc >dx:mpc");
  expect_tensors(sh::cross_entropy(), "logits:mc labels:m >loss: >logsumexp:m");
  expect_tensors(sh::cross_entropy_with_grad("m", fo::reduction::none), "logits:mc labels:m >loss:m >dlogits:mc");
  expect_tensors(sh::cross_entropy_backward("m", fo::reduction::sum),
                 "dloss: logits:mc labels:m logsumexp:m >dlogits:mc");
  expect_tensors(sh::rope(), "x:bshd table:pf >y:bshd");
  expect_tensors(sh::rope_backward(sh::rope_positions::given), "dy:bshd table:pf >dx:bshd positions:bs");
  expect_tensors(sh::attention(), "q:bshgd k:bthd v:bthe >out:bshge >lse:bhgs");
  expect_tensors(sh::attention_backward({fo::causal, false, true, true, true}),
                 "dout:bshge q:bshgd k:bthd v:bthe out:bshge lse:bhgs slopes:hg sinks:hg query_lengths:b key_lengths:b "
                 ">dq:bshgd >dk:bthd >dv:bthe >dsinks:hg");
  expect_tensors(sh::gemm(), "a:mk b:kn >c:mn");
  expect_tensors(sh::linear(), "x:mk weight:nk bias:n >y:mn");
  expect_tensors(sh::linear_backward(), "dy:mn x:mk weight:nk >dx:mk >dweight:nk >dbias:n");
  expect_tensors(sh::grouped_gemm(), "a:mk b:gkn group_sizes:g >c:mn");
  expect_tensors(sh::grouped_gemm(sh::group_matrices::n_by_k), "a:mk b:gnk group_sizes:g >c:mn");
  expect_tensors(sh::grouped_gemm_weight_grad(), "dy:mn x:mk group_sizes:g >dweight:gnk");
});

const test fusions([] {
  const sh::rule cast = sh::quantize();
  expect_tensors(sh::quantized<fo::delayed_scaled>(cast, "y"), "x:mc >y:mc >y_scales: y_multiplier: >y_amax:");
  expect_tensors(sh::transposed(sh::both(cast, "y", "yt"), "yt"), "x:mc >y:mc >yt:cm");
  expect_tensors(sh::add_residual(sh::without(sh::rms_norm(), "weight")), "x:mc >y:mc >rstd:m residual:mc >sum:mc");
  expect_tensors(sh::add_bias(sh::add_bias(cast, "x"), "x", "other"), "x:mc >y:mc bias:c other:c");
  expect_tensors(sh::with_bias_grad(sh::with_bias_grad(cast, "y"), "y", "other"), "x:mc >y:mc >dbias:c >other:c");
  expect_tensors(sh::with_amax(sh::with_amax(cast, "y"), "y", "other"), "x:mc >y:mc >amax: >other:");
  expect_tensors(sh::with_output(sh::with_input(cast, "mask", "c"), "count", "..."), "x:mc >y:mc mask:c >count:m");
  expect(sh::with_random_bits(cast, "y").axes[0].splits == sh::split::never);
});

const test reading([] {
  const sh::rule summed = sh::with_output(sh::quantize("b s"), "sum", "c", sh::combine::sum);
  const sh::rule rule = sh::keep_whole(sh::quantized<fo::mx_scaled<>>(summed, "y"), "b", "why");
  expect(std::string_view(rule.op) == "quantize" && rule.ok() && std::string_view(rule.error).empty());
  expect(rule.axes.size() == 3 && rule.find_axis('z') == -1 && rule.find_tensor("z") == -1);
  const sh::axis& batch = rule.axes[rule.find_axis('b')];
  expect(batch.name == 'b' && batch.splits == sh::split::never && std::string_view(batch.note) == "why");
  const sh::axis& columns = rule.axes[rule.find_axis('c')];
  expect(columns.block == 32 && !columns.needs_whole_blocks);
  const sh::tensor& sum = rule.tensors[rule.find_tensor("sum")];
  expect(sum.combines == sh::combine::sum && std::string_view(sum.across) == "bs");
  const sh::tensor& scales = rule.tensors[rule.find_tensor("y_scales")];
  expect(std::string_view(scales.name) == "y_scales" && scales.is_output && scales.row_dimensions == 2);
  const sh::dimension& last = scales.dimensions[2];
  expect(last.axis == 'c' && last.per == 32 && last.inner == 0);

  const std::vector<sh::range> cuts_a_block{{'c', 64, 0, 33}};
  expect(sh::check(rule, {{'c', 64, 0, 32}}).ok() && !sh::check(rule, cuts_a_block).ok());

  sh::shardy_rule printed;
  expect(sh::to_shardy(sh::gemm(), {}, printed).ok() && printed.sharding_rule == "m k, k n -> m n");
  has_type<std::vector<std::pair<std::string, fo::index_t>>>(printed.factor_sizes);
  has_type<std::vector<std::string>>(printed.need_replication_factors);
  expect(printed.reduction_factors == std::vector<std::string>{"k"});
});

const test defaults([] {
  sh::attention_form form;
  begins_with(form, member<fo::key_window>(form.window), member<bool>(form.dropout, false),
              member<bool>(form.alibi, false), member<bool>(form.sinks, false), member<bool>(form.lengths, false),
              member<bool>(form.packed, false));
  expect(form.window.left == fo::key_window::unbounded && form.window.right == fo::key_window::unbounded);

  sh::range whole{'c', 7};
  begins_with(whole, member<char>(whole.axis), member<fo::index_t>(whole.extent), member<fo::index_t>(whole.begin, 0),
              member<fo::index_t>(whole.end, 7));
});

}  // namespace api::sharding_rules
