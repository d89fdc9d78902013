// Attention, its rules and windows, and the merge of partial results.
#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/attention/merge.hpp>

#include "pins.hpp"

namespace api::attention {

using heads_in = fo::heads_view<const fo::bf16>;
using heads_out = fo::heads_view<fo::bf16>;

struct own_rule {
  ints_in document;

  FUSEDOPS_DEVICE bool keeps(const fo::score_site& at) const {
    return document.data[at.query] == document.data[at.key];
  }
  FUSEDOPS_DEVICE fo::changed_score change(float score, const fo::score_site& /*at*/) const { return {2 * score, 2}; }
  void declare(fo::operands& call, const fo::score_extents& scores) const {
    call.require(document.size >= scores.keys, "document is too short");
    call.reads_elements("document", document);
  }
};

using all_rules =
    fo::score_rule_list<fo::soft_cap, fo::score_bias<fo::bf16>, fo::alibi, fo::attention_dropout, own_rule>;

inline all_rules make_rules(heads_in values, heads_out gradient, floats_in slopes, fo::random_key key) {
  has_type<fo::score_bias<fo::bf16>>(fo::bias(values));
  has_type<fo::score_rule_list<>>(fo::score_rules());
  return fo::score_rules(fo::soft_cap{50}, fo::bias(values, gradient), fo::alibi{slopes},
                         fo::attention_dropout{0.1F, key}, own_rule{});
}

inline void forward(const fo::context& ctx, heads_in q, heads_in k, heads_in v, const all_rules& rules, heads_out out,
                    float_matrix_out lse, const fo::attention_options& options) {
  has_type<std::size_t>(fo::attention_workspace_bytes<64>(ctx, q, k, v, out, lse, options));
  has_type<std::size_t>(fo::attention_workspace_bytes<64>(ctx, q, k, v, out, lse));
  has_type<fo::status>(fo::attention<64>(ctx, q, k, v, out, lse, options));
  has_type<fo::status>(fo::attention<64>(ctx, q, k, v, out, lse));
  has_type<std::size_t>(fo::attention_workspace_bytes<64, 64>(ctx, q, k, v, rules, out, lse, options));
  has_type<std::size_t>(fo::attention_workspace_bytes<64, 64>(ctx, q, k, v, rules, out, lse));
  has_type<fo::status>(fo::attention<64, 64>(ctx, q, k, v, rules, out, lse, options));
  has_type<fo::status>(fo::attention<64, 64>(ctx, q, k, v, rules, out, lse));
  has_type<fo::status>(fo::attention<64>(ctx, q, k, v, out, {}));
}

inline void backward(const fo::context& ctx, heads_in dout, heads_in q, heads_in k, heads_in v, const all_rules& rules,
                     heads_in out, float_matrix_in lse, heads_out dq, heads_out dk, heads_out dv,
                     const fo::attention_options& options) {
  has_type<std::size_t>(fo::attention_backward_workspace_bytes<64>(ctx, dout, q, k, v, out, lse, dq, dk, dv, options));
  has_type<std::size_t>(fo::attention_backward_workspace_bytes<64>(ctx, dout, q, k, v, out, lse, dq, dk, dv));
  has_type<fo::status>(fo::attention_backward<64>(ctx, dout, q, k, v, out, lse, dq, dk, dv, options));
  has_type<fo::status>(fo::attention_backward<64>(ctx, dout, q, k, v, out, lse, dq, dk, dv));
  has_type<std::size_t>(
      fo::attention_backward_workspace_bytes<64, 64>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv, options));
  has_type<std::size_t>(
      fo::attention_backward_workspace_bytes<64, 64>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv));
  has_type<fo::status>(fo::attention_backward<64, 64>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv, options));
  has_type<fo::status>(fo::attention_backward<64, 64>(ctx, dout, q, k, v, rules, out, lse, dq, dk, dv));
}

inline void merging(const fo::context& ctx, heads_in out_a, float_matrix_in lse_a, heads_in out_b,
                    float_matrix_in lse_b, heads_out out, float_matrix_out lse, heads_in dout, float_matrix_in dlse,
                    heads_out dout_a, float_matrix_out dlse_a, heads_out dout_b, float_matrix_out dlse_b) {
  has_type<fo::status>(fo::merge_attention(ctx, out_a, lse_a, out_b, lse_b, out, lse));
  has_type<fo::status>(
      fo::merge_attention_backward(ctx, dout, dlse, out_a, lse_a, out_b, lse_b, dout_a, dlse_a, dout_b, dlse_b));
}

static_assert(count_from_zero({fo::diagonal::bottom_right, fo::diagonal::top_left}));
static_assert(fo::key_window::unbounded == -1);
static_assert(fo::causal.left == -1 && fo::causal.right == 0 && fo::causal.aligned == fo::diagonal::top_left);
static_assert(fo::causal_bottom_right.left == -1 && fo::causal_bottom_right.right == 0 &&
              fo::causal_bottom_right.aligned == fo::diagonal::bottom_right);

inline void expect_defaults(fo::key_window& window) {
  begins_with(window, member<fo::index_t>(window.left, fo::key_window::unbounded),
              member<fo::index_t>(window.right, fo::key_window::unbounded),
              member<fo::diagonal>(window.aligned, fo::diagonal::bottom_right));
}

inline void expect_defaults(fo::sequence_layout& layout) {
  begins_with(layout, member<ints_in>(layout.starts, fo::none), member<ints_in>(layout.lengths, fo::none));
}

const test defaults([] {
  fo::attention_options options;
  begins_with(options, member<fo::key_window>(options.window),
              member<std::optional<float>>(options.scale, std::nullopt), member<fo::sequence_layout>(options.queries),
              member<fo::sequence_layout>(options.keys), member<floats_in>(options.sinks, fo::none),
              member<floats_out>(options.dsinks, fo::none), member<float_matrix_in>(options.dlse, float_matrix_in()));
  expect_defaults(options.window);
  expect_defaults(options.queries);
  expect_defaults(options.keys);

  fo::key_window window;
  expect_defaults(window);
});

const test parts_of_rules([] {
  fo::score_site site{};
  begins_with(site, member<int>(site.sequence), member<int>(site.head), member<int>(site.query), member<int>(site.key),
              member<int>(site.shift));

  fo::score_extents scores{};
  begins_with(scores, member<fo::index_t>(scores.sequences), member<fo::index_t>(scores.heads),
              member<fo::index_t>(scores.queries), member<fo::index_t>(scores.keys));

  fo::changed_score changed{};
  begins_with(changed, member<float>(changed.value), member<float>(changed.slope));

  fo::soft_cap capping;
  begins_with(capping, member<float>(capping.cap, 0));

  fo::attention_dropout dropping;
  begins_with(dropping, member<float>(dropping.probability, 0), member<fo::random_key>(dropping.key));

  fo::alibi distances;
  begins_with(distances, member<floats_in>(distances.slopes));
  const fo::index_t head = 1, heads = 8;
  expect(fo::alibi_slope(head, heads) == 0.25F);
});

}  // namespace api::attention
