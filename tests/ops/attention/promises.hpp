// Test cases for what every op promises: any address, any stride, and the same bits.
#pragma once

#include "cases.hpp"

namespace fusedops_test {

inline std::vector<guarded_rows::image> output_bits(const attention_problem& made, pass which) {
  std::vector<guarded_rows::image> images;
  for (const heads_tensor* each : made.outputs(which)) images.push_back(each->storage().download());
  return images;
}

TEST_CASE("each tensor in turn may be moved by one element, or have an odd stride") {
  for_each_plain_kind([](const attention_kind& kind) {
    std::vector<attention_spec> specs;
    random_source random(first_seed(kind));
    for (const char* name : {"q", "k", "v", "out", "dout", "dq", "dk", "dv"}) {
      for (int oddity = 0; oddity < 4; ++oddity) {
        const bool tries_all = on_gpu && &kind == attention_kinds().data();
        if (!tries_all && !random.one_in(8)) continue;
        attention_spec& spec = specs.emplace_back(simple_spec(kind, 2, 5, 7, 2, 2));
        spec.odd_tensor = name;
        (oddity == 3 ? spec.odd_place.offset : spec.odd_place.gaps[oddity]) = 1;
      }
    }
    check_problems(kind, specs);
  });
}

TEST_CASE("offsets may pass 2^31 elements along any axis") {
  // Taking gigabytes of address space is slow on a GPU, so a file does it for its first kind only.
  const attention_kind& kind = attention_kinds().front();
  int turn = 0;
  for (const char* name : {"q", "k", "v", "out", "dout", "dq", "dk", "dv", "lse", "dlse", "bias", "gradient"}) {
    ++turn;
    for (int axis = 0; axis < 3; ++axis) {
      const bool is_matrix = std::string(name).find("lse") != std::string::npos;
      if (is_matrix ? axis != 2 : !is_full_gpu_run() && axis != turn % 3) continue;
      const index_t heads = axis == 2 ? 3 : 1;
      const index_t tokens = axis == 1 && is_full_gpu_run() ? 130 : 3;
      attention_spec spec = simple_spec(kind, axis == 0 ? 3 : 1, tokens, tokens, heads, heads);
      spec.has_dlse = true;
      spec.odd_tensor = name;
      spec.odd_place = heads_placement::far_apart(axis);
      // It is then the start of the second tile that passes the limit.
      if (tokens == 130) spec.odd_place.gaps[axis] = index_t{1} << 24;
      if_memory_allows([&] { check_problem(kind, spec); });
    }
  }
}

TEST_CASE("every run gives the same bits, whatever the workspace holds") {
  for_each_kind([](const attention_kind& kind) {
    attention_spec spec = is_full_gpu_run() ? simple_spec(kind, 2, 900, 900, 8, 4) : simple_spec(kind, 1, 20, 70, 2);
    spec.window = is_full_gpu_run() && kind.rules.size() % 2 == 0 ? fo::causal : fo::key_window{};
    spec.bias_is_shared = {true, false, true};
    spec.has_sinks = spec.has_dsinks = true;
    attention_problem made(kind, spec);
    environment env;
    require_ok(made.run(pass::forward, env));
    made.saved_out.assign(made.out.read());
    made.saved_lse.assign(made.lse.read());
    for (const pass which : both_passes) {
      require_ok(made.run(which, env));
      const auto first = output_bits(made, which);
      int differing_runs = 0;
      for (int run = 1; run < (is_full_gpu_run() ? 20 : 2); ++run) {
        made.restore_outputs(which);
        require_ok(made.run(which, env));
        differing_runs += output_bits(made, which) == first ? 0 : 1;
      }
      CHECK_MESSAGE(differing_runs == 0, op_of(which), ", ", made.description());
    }
    const numbers dq = made.dq.read();
    CHECK(std::all_of(dq.begin(), dq.end(), [](double value) { return std::isfinite(value); }));
  });
}

TEST_CASE("a sequence's bits do not depend on the rest of the batch") {
  for_each_kind([](const attention_kind& kind) {
    if (kind.has(rule::bias)) return;
    const int length = is_full_gpu_run() ? 420 : 70;
    attention_spec padded = simple_spec(kind, 2, length + 3, length + 3, on_gpu ? 2 : 1);
    padded.queries.lengths = padded.keys.lengths = {5, length};
    padded.window = fo::causal;
    attention_spec packed = padded;
    packed.sequences = 3;
    packed.queries = packed.keys = token_side::packed({on_gpu ? 301 : 11, length, 9});
    attention_problem first(kind, padded);
    attention_problem second(kind, packed);

    const auto part = [&](numbers& values, const attention_problem& made, const heads_tensor& of) {
      const token_run own = made.spec.queries.run(1);
      const auto begin = values.begin() + of.index(own.sample, own.start, 0);
      return std::pair(begin, begin + length * of.shape.heads * of.shape.size);
    };
    const auto copy = [&](const heads_tensor& from, heads_tensor& to) {
      numbers source = from.values();
      numbers target = to.values();
      const auto [begin, end] = part(source, first, from);
      std::copy(begin, end, part(target, second, to).first);
      to.assign(target);
    };
    copy(first.q, second.q);
    copy(first.k, second.k);
    copy(first.v, second.v);
    copy(first.dout, second.dout);
    first.solve_and_check();
    second.solve_and_check();

    const auto compare = [&](const heads_tensor& a, const heads_tensor& b) {
      numbers one = a.read();
      numbers other = b.read();
      const auto [begin, end] = part(one, first, a);
      CHECK_MESSAGE(std::equal(begin, end, part(other, second, b).first), a.name, " differs");
    };
    compare(first.out, second.out);
    compare(first.dq, second.dq);
    compare(first.dk, second.dk);
    compare(first.dv, second.dv);
  });
}

}  // namespace fusedops_test
