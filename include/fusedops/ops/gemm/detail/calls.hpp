// The checks and launches of one product. A call may make several, and declares them all before it launches any.
#pragma once

#include "../../support.hpp"
#include "../arguments.hpp"
#include "depth_split.hpp"
#include "factor_argument.hpp"
#include "group_table_kernel.hpp"
#include "hopper/launch.hpp"
#include "portable_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
activated_output<none_t, T> as_product_output(matrix_view<T> view) {
  return {{}, view, {}, false};
}
template <class F, class T>
activated_output<F, T> as_product_output(const activated_output<F, T>& output) {
  return output;
}
/// Any other output becomes one of a type that `require_product` refuses.
template <class Output>
activated_output<none_t, e8m0> as_product_output(const Output& /*output*/) {
  return {};
}

/// Use it in `if constexpr`, so that an assertion is the only error that the user reads.
template <class Arch, class A, class B, class Out, class Bias>
constexpr bool require_product() {
  using a_type = typename A::value_type;
  using b_type = typename B::value_type;
  constexpr bool are_supported =
      is_supported<op::gemm, a_type, typename A::mode, Arch> && is_supported<op::gemm, b_type, typename B::mode, Arch>;
  static_assert(are_supported,
                "fusedops: this target has no matrix instruction for one of these factors. f16 and bf16 need sm_80 or "
                "gfx90a and later. FP8 needs sm_89, gfx942 or gfx950, the target's native_e4m3 or native_e5m2, and "
                "tensor, row or block scaling. A file for several targets names one, as in basic_context<arch::sm90>; "
                "fusedops::is_supported<op, dtype, scaling mode, architecture> tells at compile time");
  constexpr bool match = std::is_same_v<a_type, b_type> || (is_fp8<a_type> && is_fp8<b_type>);
  static_assert(!are_supported || match, "fusedops: the factors must be both bf16, both f16 or both FP8");
  constexpr bool are_readable = !A::is_quantized || (A::along_depth && B::along_depth);
  static_assert(!are_supported || !match || are_readable,
                "fusedops: an FP8 product must sum along the rows of both tensors in memory. Quantize into "
                "both(q, transposed(qt)) and pass that, or pass the transposed copy as transposed(qt)");
  constexpr bool is_writable = are_floating<Out, Bias> && !std::is_const_v<Out>;
  static_assert(
      !are_supported || !match || !are_readable || is_writable,
      "fusedops: a product's output must be a non-const matrix of the dtype float, f16 or bf16, or `activated` of one, "
      "and its bias a vector of such a dtype");
  return are_supported && match && are_readable && is_writable;
}

template <class A, class B, class F, class Out, class Bias>
class product_call {
 public:
  product_call(const A& a, const B& b, const char* output_name, const activated_output<F, Out>& output,
               vector_view<const Bias> bias, const gemm_options& options)
      : a_(a), b_(b), output_name_(output_name), output_(output), bias_(bias), options_(options) {}

  template <class Arch>
  static constexpr bool require() {
    return require_product<Arch, A, B, Out, Bias>();
  }

  void declare_dense(call_checks& op) const {
    declare_operands(op);
    require_factors(op, a_.depth() == b_.depth(), "the lengths that are summed over differ");
    require_output(op, {a_.lines(), b_.lines()});
  }

  template <class Arch>
  void launch_dense(call<Arch>& op) const {
    launch(op, schedule_for(grouping::none, 1, b_.lines()), b_.for_kernel(), {}, without_table);
  }

  /// For a product without bias or activation, whose call has a workspace.
  depth_split claim_split(workspace_claims& claims, const device_facts& facts) const {
    static_assert(!epilogue_type::is_activated, "fusedops: a weight gradient cannot be `activated`");
    return claim_depth_split(claims, facts, {a_.lines(), b_.lines()}, a_.depth());
  }

  template <class Arch>
  void launch_split(call<Arch>& op, const depth_split& split) const {
    if (split.parts == 1) return launch_dense(op);
    tile_schedule schedule = schedule_for(grouping::none, split.parts, b_.lines());
    schedule.part_depth = static_cast<int>(split.part_depth);
    launch(op, schedule, b_.for_kernel(), split.sums, without_table);
    const add_parts_kernel<Out> add{split, output_.y, options_.accumulate};
    op.launch(add.shape(), add);
  }

  template <class Arch, class Size>
  void run_grouped(call<Arch>& op, grouping axis, vector_view<const Size> sizes) const {
    declare_operands(op);
    op.reads_elements("group_sizes", sizes);
    op.require(sizes.size < index_t{1} << 30, "group_sizes has %lld elements, and the limit is 2^30", sizes.size);
    if (!op.ok()) return;
    if (axis == grouping::depth) check_gradients(op, sizes.size);
    const stacking stack = axis == grouping::rows ? check_stack(op, sizes.size) : stacking::none;
    workspace_claims claims = op.claims();
    tile_schedule schedule = schedule_for(axis, sizes.size, output_.y.cols);
    schedule.table = claim_group_table(claims, sizes.size);
    op.uses_workspace(claims.needed());
    std::uint32_t* fault_word = op.uses_fault_word();

    const auto make_table = [&](const tile_schedule& tiles) {
      const int extent = axis == grouping::rows ? tiles.rows : tiles.depth;
      using kernel = group_table_kernel<Size>;
      op.launch(kernel::shape, kernel{sizes.data, tiles.groups, extent, tiles.tile_rows, tiles.table, fault_word});
    };
    launch(op, schedule, b_.for_kernel(stack, stack == stacking::lines ? output_.y.cols : a_.depth()), {}, make_table);
  }

 private:
  static constexpr bool has_one_scale = !A::is_quantized || (A::facts::rows == 0 && B::facts::rows == 0);
  static constexpr scaling_time blocks_time =
      B::facts::rows == 1 ? scaling_time::per_slice : scaling_time::per_slice_same_cols;
  static constexpr scaling_time scaling =
      has_one_scale ? scaling_time::at_end
                    : (A::facts::has_blocks || B::facts::has_blocks ? blocks_time : scaling_time::per_line);
  using epilogue_type = product_epilogue<Out, Bias, F>;
  using product_type = product<typename A::kernel_type, typename B::kernel_type, scaling, epilogue_type>;

  void declare_operands(call_checks& op) const {
    a_.declare(op);
    b_.declare(op);
    operand_access::indexes(op, output_name_, output_.y);
    if (output_.has_z) {
      op.same_shape("z", shape_of(output_.z), output_name_, shape_of(output_.y));
      operand_access::indexes(op, "z", output_.z);
    }
    op.require(!epilogue_type::is_activated || !options_.accumulate, "accumulate is set, but %s is activated",
               output_name_);
    if (is_given(bias_)) op.same_length("bias", bias_.size, output_name_, output_.y.cols, "columns");
    op.reads_elements("bias", bias_);
    op.reads_scalar("alpha", options_.alpha);
  }

  void require_factors(call_checks& op, bool condition, const char* reason) const {
    op.require(condition, "%s is %lld x %lld, %s is %lld x %lld: %s", a_.name, a_.shape().rows, a_.shape().cols,
               b_.name, b_.shape().rows, b_.shape().cols, reason);
  }

  void require_output(call_checks& op, extents shape) const {
    op.same_shape(output_name_, shape_of(output_.y), "the product", shape);
  }

  stacking check_stack(call_checks& op, index_t groups) const {
    const index_t cols = output_.y.cols;
    op.require(cols < extent_limit, "c has %lld columns, and an extent must be less than %lld", cols, extent_limit);
    if (!op.ok()) return stacking::none;
    const bool is_below = b_.depth() == groups * a_.depth() && b_.lines() == cols;
    const bool is_beside = b_.depth() == a_.depth() && b_.lines() == groups * cols;
    op.require(is_below || is_beside,
               "b is %lld x %lld, but with %lld groups, %lld columns in a and %lld in c it must be %lld x %lld or "
               "%lld x %lld",
               b_.depth(), b_.lines(), groups, a_.depth(), cols, groups * a_.depth(), cols, a_.depth(), groups * cols);
    require_output(op, {a_.lines(), cols});
    if (groups <= 1) return stacking::none;
    const stacking stack = is_below ? stacking::depth : stacking::lines;
    b_.require_whole_blocks(op, stack, is_below ? a_.depth() : cols);
    return stack;
  }

  void check_gradients(call_checks& op, index_t groups) const {
    require_factors(op, a_.depth() == b_.depth(), "their rows differ");
    require_output(op, {groups * a_.lines(), b_.lines()});
  }

  [[nodiscard]] tile_schedule schedule_for(grouping axis, index_t groups, index_t cols) const {
    tile_schedule schedule{};
    schedule.axis = axis;
    schedule.groups = static_cast<int>(groups);
    schedule.rows = static_cast<int>(a_.lines());
    schedule.cols = static_cast<int>(cols);
    schedule.depth = static_cast<int>(a_.depth());
    schedule.part_depth = schedule.depth;
    schedule.skips_empty_groups = axis == grouping::depth && options_.accumulate;
    schedule.covers_unused_rows = axis == grouping::rows && options_.zero_unused_rows;
    return schedule;
  }

  static void without_table(const tile_schedule& /*tiles*/) {}

  static bool has_whole_packs(const matrix_view<Out>& view) {
    return (address_of(view.data) | static_cast<std::uintptr_t>((view.stride | view.cols) * bytes_of<Out>)) % 16 == 0;
  }

  template <class Arch, class Before>
  void launch(call<Arch>& op, tile_schedule schedule, const typename B::kernel_type& b, matrix_view<float> part_sums,
              Before before) const {
    if (!op.ready()) return;
    if (schedule.listed_groups() == 0 || schedule.rows == 0 || schedule.cols == 0) {
      schedule.tile_rows = stage_lines;
      return before(schedule);  // bad sizes are still reported
    }
    const auto a = a_.for_kernel();
    const epilogue_type epilogue{output_.y,
                                 output_.z,
                                 part_sums,
                                 schedule.axis == grouping::rows ? 0 : a_.lines(),
                                 bias_.data,
                                 options_.alpha,
                                 {has_one_scale ? a.scales.data : nullptr, b.scales.data},
                                 output_.f,
                                 options_.accumulate,
                                 has_whole_packs(output_.y) && has_whole_packs(output_.z)};
    const product_type work{a, b, epilogue, schedule};
#if defined(FUSEDOPS_BACKEND_CUDA)
    if constexpr (Arch::warpgroup_products) {
      if (try_launch_on_hopper(op, work, before)) return;
    }
#endif
    launch_portable(op, work, before);
  }

  A a_;
  B b_;
  const char* output_name_;
  activated_output<F, Out> output_;
  vector_view<const Bias> bias_;
  gemm_options options_;
};

/// `a` and `b` come from `summed_across` or `summed_down`. `bias` is a vector or `none`.
template <class A, class B, class Output, class BiasView = none_t>
auto bind_product(const A& a, const B& b, const char* output_name, const Output& output, const gemm_options& options,
                  const BiasView& bias = none) {
  const auto bound = as_product_output(output);
  using out_type = std::remove_pointer_t<decltype(bound.y.data)>;
  using bias_type = optional_element_t<BiasView, std::remove_const_t<out_type>>;
  return product_call<A, B, decltype(bound.f), out_type, bias_type>(a, b, output_name, bound, bias, options);
}

template <class Arch, class Product>
status run_dense(const basic_context<Arch>& ctx, const char* name, const Product& product) {
  call op(ctx, name, 1);
  if constexpr (Product::template require<Arch>()) {
    product.declare_dense(op);
    product.launch_dense(op);
  }
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
