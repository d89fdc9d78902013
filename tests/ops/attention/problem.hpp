// One problem's tensors, and the check of both passes against the reference.
//
// Backward is given the reference's `out` and `lse`, so that a fault shows in the pass that has it.
#pragma once

#include <deque>
#include <fusedops/ops/attention/options.hpp>
#include <fusedops/ops/attention/rules.hpp>

#include "reference.hpp"
#include "support/environment.hpp"
#include "support/statuses.hpp"

namespace fusedops_test {

enum class pass : std::uint8_t { forward, backward };
inline constexpr pass both_passes[] = {pass::forward, pass::backward};
inline std::string op_of(pass which) { return which == pass::forward ? "attention" : "attention_backward"; }

class attention_problem;

struct attention_kind : attention_form {
  fo::status (*call)(const attention_problem&, pass, environment&);
};

/// Vectors and matrices are heads too: see `attention_spec::lse_shape`. A tensor that is left out has a null view.
class attention_problem {
 public:
  const attention_kind& kind;
  attention_spec spec;  ///< tests of bad arguments change its options

 private:
  random_source random_{spec.seed};
  std::deque<heads_tensor> tensors_;
  heads_tensor absent_{"nothing", dtype::f32, {}};
  heads_tensor* qkv_ = add_packed("qkv");
  heads_tensor* dqkv_ = add_packed("dqkv");

 public:
  heads_tensor& q = add_part("q", qkv_, 0, spec.q_shape());
  heads_tensor& k = add_part("k", qkv_, spec.heads, spec.k_shape());
  heads_tensor& v = add_part("v", qkv_, spec.heads + spec.key_heads, spec.v_shape());
  heads_tensor& out = add_heads("out", kind.type, spec.out_shape());
  heads_tensor& lse = add_rows("lse", spec.has_lse);

  heads_tensor& dout = add_heads("dout", kind.type, spec.out_shape());
  heads_tensor& dlse = add_rows("dlse", spec.has_dlse);
  heads_tensor& saved_out = add_heads("out", kind.type, spec.out_shape());
  heads_tensor& saved_lse = add_rows("lse", true);
  heads_tensor& dq = add_part("dq", dqkv_, 0, spec.q_shape());
  heads_tensor& dk = add_part("dk", dqkv_, spec.heads, spec.k_shape());
  heads_tensor& dv = add_part("dv", dqkv_, spec.heads + spec.key_heads, spec.v_shape());

  heads_tensor& query_starts = add_list("starts", spec.queries.starts);
  heads_tensor& query_lengths = add_list("lengths", spec.queries.lengths);
  heads_tensor& key_starts = add_list("starts", spec.keys.starts);
  heads_tensor& key_lengths = add_list("lengths", spec.keys.lengths);
  heads_tensor& sinks = add_vector("sinks", dtype::f32, spec.heads, spec.has_sinks);
  heads_tensor& dsinks = add_vector("dsinks", dtype::f32, spec.heads, spec.has_dsinks);
  heads_tensor& bias = add_heads("bias", kind.bias_type, spec.bias_shape(), kind.has(rule::bias));
  heads_tensor& d_bias =
      add_heads("gradient", kind.bias_type, spec.bias_shape(), kind.has(rule::bias) && spec.has_bias_gradient);
  heads_tensor& slopes = add_vector("slopes", dtype::f32, spec.heads, kind.has(rule::alibi));
  heads_tensor& gains = add_vector("gains", dtype::f32, spec.heads, kind.has(rule::user_score));
  heads_tensor& device_key = add_vector("random key", dtype::i64, 2, kind.has(rule::dropout) && spec.has_key_on_device);

  attention_problem(const attention_kind& of_kind, attention_spec wanted) : kind(of_kind), spec(std::move(wanted)) {
    draw_inputs();
  }
  attention_problem(const attention_problem&) = delete;
  attention_problem& operator=(const attention_problem&) = delete;

  static bool exists(const heads_tensor& tensor) { return tensor.view.data != nullptr; }
  [[nodiscard]] std::string description() const { return kind.name + ": " + spec.description(kind); }

  [[nodiscard]] std::vector<heads_tensor*> outputs(pass which) const {
    return which == pass::forward ? existing({&out, &lse}) : existing({&dq, &dk, &dv, &d_bias, &dsinks});
  }

  [[nodiscard]] std::vector<heads_tensor*> inputs(pass which) const {
    auto list = existing({&q, &k, &v, &query_starts, &query_lengths, &key_starts, &key_lengths, &sinks, &bias, &slopes,
                          &gains, &device_key});
    if (which == pass::forward) return list;
    for (heads_tensor* more : existing({&dout, &dlse, &saved_out, &saved_lse})) list.push_back(more);
    return list;
  }

  template <class T>
  static fo::vector_view<T> vector_of(const heads_tensor& tensor) {
    return fo::vector(tensor.as_heads<T>().data, tensor.view.shape.size);
  }

  template <class T>
  static fo::matrix_view<T> rows_of(const heads_tensor& tensor) {
    const fo::heads_view<T> view = tensor.as_heads<T>();
    return fo::matrix(view.data, view.shape.heads, view.shape.size, view.strides.head);
  }

  [[nodiscard]] fo::attention_options options() const {
    using ints = const std::int32_t;
    return {spec.window,
            spec.scale,
            {vector_of<ints>(query_starts), vector_of<ints>(query_lengths)},
            {vector_of<ints>(key_starts), vector_of<ints>(key_lengths)},
            vector_of<const float>(sinks),
            vector_of<float>(dsinks),
            rows_of<const float>(dlse)};
  }

  [[nodiscard]] fo::random_key key() const {
    return {0xFEDCBA9876543210U + spec.seed, 0x12FFFFFFF0U + spec.seed,
            device_key.as_heads<const std::uint64_t>().data};
  }

  /// Keeps shapes, addresses and host-side options. Padding is NaN.
  void draw_inputs() {
    draw_tokens(q, spec.queries, spec.spread);
    draw_tokens(k, spec.keys, spec.spread);
    draw_tokens(v, spec.keys, 1);
    draw_tokens(dout, spec.queries, 1);
    if (exists(dlse)) draw_dlse();
    if (exists(bias)) draw_bias();
    numbers per_head(spec.heads);
    const auto assign_per_head = [&](heads_tensor& target, auto value_of) {
      for (index_t head = 0; head < spec.heads; ++head) per_head[head] = value_of(head);
      if (exists(target)) target.assign(per_head);
    };
    assign_per_head(sinks, [&](index_t) { return random_.one_in(5) ? -HUGE_VAL : random_.between(-3, 8); });
    assign_per_head(slopes, [&](index_t head) { return fo::alibi_slope(head, spec.heads); });
    assign_per_head(gains, [&](index_t head) { return 0.5 + 0.25 * static_cast<double>(head % 4); });
    if (exists(device_key))
      device_key.assign({std::floor(random_.between(-1e15, 1e15)), std::floor(random_.between(0, 1e15))});
  }

  /// What the inputs hold, without `out` and `lse`.
  [[nodiscard]] attention_values values() const {
    const auto on_device = [&](index_t i) {
      return exists(device_key) ? static_cast<std::uint64_t>(static_cast<std::int64_t>(device_key[i])) : 0;
    };
    return {q.values(),
            k.values(),
            v.values(),
            bias.values(),
            slopes.values(),
            gains.values(),
            sinks.values(),
            key().seed + on_device(0),
            key().offset + on_device(1),
            dout.values(),
            dlse.values(),
            {},
            {}};
  }

  /// Runs the reference on what the inputs hold now, and gives backward its `out` and `lse`.
  void solve() {
    attention_values in = values();
    const attention_reference reference(kind, spec, in);
    forward_ = reference.forward();
    saved_out.assign(centers(forward_.out));
    saved_lse.assign(centers(forward_.lse));
    in.out = saved_out.values();
    in.lse = saved_lse.values();
    backward_ = reference.backward();
  }

  fo::status run(pass which, environment& env) const {
    env.multiprocessor_cap = spec.multiprocessor_cap;
    return kind.call(*this, which, env);
  }

  /// A line for each output that differs from the reference, and for each input or guard that was written.
  [[nodiscard]] std::string complaints(pass which) const {
    std::string lines;
    const auto compare = [&](const heads_tensor& result, const expectation& expected) {
      if (!exists(result)) return;
      const std::string wrong = result.complaint(expected);
      if (!wrong.empty()) lines += "\n  " + wrong;
    };
    if (which == pass::forward) {
      compare(out, forward_.out);
      compare(lse, forward_.lse);
      return lines;
    }
    compare(dq, backward_.dq);
    compare(dk, backward_.dk);
    compare(dv, backward_.dv);
    compare(d_bias, backward_.d_bias);
    compare(dsinks, backward_.dsinks);
    // These include forward's.
    for (const heads_tensor* input : inputs(which)) {
      if (!input->is_unchanged()) lines += "\n  " + input->name + " was written";
    }
    return lines;
  }

  /// Returns whether the results are right.
  bool verify(pass which, const environment& env) const {
    const std::string wrong = complaints(which);
    if (!wrong.empty()) FAIL_CHECK(description(), wrong);
    env.expect_faults(spec.has_bad_sequences ? fo::fault::sequence_out_of_range : 0);
    return wrong.empty();
  }

  bool run_and_verify(pass which) const {
    // A kernel that hangs or crashes leaves no other word of its problem.
    if (std::getenv("FUSEDOPS_TEST_TRACE") != nullptr) {
      std::fprintf(stderr, "%s, %s\n", op_of(which).c_str(), description().c_str());
    }
    environment env;
    const fo::status result = run(which, env);
    REQUIRE_MESSAGE(result.ok(), description(), ": ", std::string(result.message()));
    return verify(which, env);
  }

  bool check_both_passes() const {
    const bool is_forward_right = run_and_verify(pass::forward);
    return run_and_verify(pass::backward) && is_forward_right;
  }

  void solve_and_check() {
    solve();
    check_both_passes();
  }

  void restore_outputs(pass which) const {
    for (const heads_tensor* each : outputs(which)) each->restore();
  }

  void expect_nothing_written(const environment& env) const {
    for (const heads_tensor& each : tensors_) each.expect_unchanged();
    env.expect_unchanged();
  }

 private:
  static std::vector<heads_tensor*> existing(std::initializer_list<heads_tensor*> candidates) {
    std::vector<heads_tensor*> list;
    for (heads_tensor* each : candidates) {
      if (exists(*each)) list.push_back(each);
    }
    return list;
  }

  heads_tensor& add(const char* name, dtype type, const fo::head_extents& shape, const heads_placement& place,
                    bool is_given) {
    if (is_given) return tensors_.emplace_back(name, type, shape, name == spec.odd_tensor ? spec.odd_place : place);
    absent_.view = {};
    return absent_;
  }

  heads_tensor& add_heads(const char* name, dtype type, const fo::head_extents& shape, bool is_given = true) {
    return add(name, type, shape, heads_placement::drawn(spec.layout, random_), is_given);
  }

  heads_tensor* add_packed(const char* name) {
    fo::head_extents shape = spec.q_shape();
    shape.heads += 2 * spec.key_heads;
    return spec.packs_qkv ? &add_heads(name, kind.type, shape) : nullptr;
  }

  heads_tensor& add_part(const char* name, const heads_tensor* whole, index_t first, const fo::head_extents& shape) {
    return whole == nullptr ? add_heads(name, kind.type, shape)
                            : tensors_.emplace_back(name, *whole, first, shape.heads);
  }

  /// The alignment of these and of the vectors never decides which kernel runs.
  heads_tensor& add_rows(const char* name, bool is_given) {
    const arrangement layout = spec.layout == arrangement::dense ? spec.layout : arrangement::scattered;
    return add(name, dtype::f32, spec.lse_shape(), heads_placement::drawn(layout, random_), is_given);
  }

  heads_tensor& add_vector(const char* name, dtype type, index_t size, bool is_given) {
    return add(name, type, {1, 1, 1, size}, {{0, 1, 2}, random_.below(4)}, is_given);
  }

  heads_tensor& add_list(const char* name, const std::vector<int>& list) {
    heads_tensor& added = add_vector(name, dtype::i32, static_cast<index_t>(list.size()), !list.empty());
    if (!list.empty()) added.assign({list.begin(), list.end()});
    return added;
  }

  /// For each sample and token, whether it is in a sequence.
  [[nodiscard]] std::vector<bool> used_tokens(const token_side& side) const {
    std::vector<bool> used(spec.batch(side) * side.tokens);
    for (index_t sequence = 0; sequence < spec.sequences; ++sequence) {
      const token_run own = spec.run(side, sequence);
      std::fill_n(used.begin() + own.sample * side.tokens + own.start, own.length, true);
    }
    return used;
  }

  void draw_tokens(heads_tensor& target, const token_side& side, double spread) {
    numbers drawn = random_.many_between(target.size(), -spread, spread);
    const std::vector<bool> used = used_tokens(side);
    const auto& broadcasts = spec.odd_place.broadcasts;
    const bool shares_tokens = target.name == spec.odd_tensor && (broadcasts[0] || broadcasts[1]);
    const index_t width = target.shape.heads * target.shape.size;
    for (std::size_t token = 0; token < used.size() && !shares_tokens; ++token) {
      if (!used[token]) std::fill_n(drawn.begin() + static_cast<index_t>(token) * width, width, NAN);
    }
    target.assign(drawn);
  }

  void draw_dlse() {
    numbers drawn = random_.many_between(dlse.size(), -2, 2);
    const std::vector<bool> used = used_tokens(spec.queries);
    const index_t tokens = spec.queries.tokens;
    for (index_t i = 0; i < dlse.size(); ++i) {
      if (!used[i / tokens / spec.heads * tokens + i % tokens]) drawn[i] = NAN;
    }
    dlse.assign(drawn);
  }

  /// A mask hides single scores, the first tiles of some rows, and all of others.
  void draw_bias() {
    const double lowest = bias.type == dtype::f32 ? -FLT_MAX : bias.type == dtype::f16 ? -65504 : -0x1.FEp127;
    const double hidden = spec.masking == bias_mask::infinite ? -HUGE_VAL : lowest;
    const index_t keys = bias.shape.size;
    numbers drawn = random_.many_between(bias.size(), -2, 2);
    for (index_t first = 0; first < bias.size(); first += keys) {
      const index_t token = first / keys / bias.shape.heads;
      const index_t sample = token / bias.shape.tokens;
      const bool is_own = !spec.bias_is_shared[0];
      const bool is_padding =
          is_own && !spec.bias_is_shared[1] && token % bias.shape.tokens >= spec.run(spec.queries, sample).length;
      const index_t used = is_padding ? 0 : is_own ? spec.run(spec.keys, sample).length : keys;
      const index_t leading = random_.one_in(4) ? random_.below(keys + keys / 4 + 1) : 0;
      for (index_t key = 0; key < keys; ++key) {
        if (spec.masking != bias_mask::none && (key < leading || random_.one_in(5))) drawn[first + key] = hidden;
        if (key >= used) drawn[first + key] = NAN;
      }
    }
    bias.assign(drawn);
  }

  forward_results forward_;
  backward_results backward_;
};

inline void check_problem(const attention_kind& kind, const attention_spec& spec) {
  attention_problem(kind, spec).solve_and_check();
}

}  // namespace fusedops_test
