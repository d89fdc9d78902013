// Random problems, with lengths on and around the edges of tiles.
#pragma once

#include "spec.hpp"

namespace fusedops_test {

class spec_drawer {
 public:
  /// A problem has at most about `most_scores` scores, unless a single head has more.
  spec_drawer(const attention_form& form, std::uint64_t seed, int most_tokens, index_t most_scores)
      : form_(form), seed_(seed), random_(seed), most_tokens_(most_tokens), most_scores_(most_scores) {}

  attention_spec draw() {
    attention_spec spec;
    spec.seed = seed_;
    draw_shapes(spec);
    draw_options(spec);
    draw_rules(spec);
    draw_layout(spec);
    return spec;
  }

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(static_cast<index_t>(choices.size()))];
  }

  int length_up_to(int most) {
    if (random_.one_in(24)) return 0;
    const int edge = one_of({2, 16, 32, 64, 64, 128, 128, 192, 256, 384, 512, 768}) + one_of({-1, 0, 1});
    return edge <= most && !random_.one_in(4) ? edge : std::min(most, 1 + static_cast<int>(random_.below(most)));
  }

  token_side side(index_t sequences, bool is_packed, bool has_lengths) {
    std::vector<int> rooms(sequences, length_up_to(most_tokens_));
    for (int& room : rooms) room = is_packed ? length_up_to(most_tokens_) : room;
    token_side drawn = is_packed ? token_side::packed(rooms, one_of({0, 0, 1, 150})) : token_side{rooms[0]};
    if (!has_lengths) return drawn;
    for (const int room : rooms) drawn.lengths.push_back(random_.one_in(4) ? room : length_up_to(room));
    return drawn;
  }

  void draw_shapes(attention_spec& spec) {
    spec.sequences = one_of({1, 1, 2, 2, 3, 5});
    const bool may_pack = !form_.has(rule::bias);
    const bool is_packed = may_pack && random_.one_in(3);
    const bool has_lengths = random_.one_in(3);
    const bool is_self = random_.one_in(2);
    const bool differs = random_.one_in(2);
    spec.queries = side(spec.sequences, is_packed, has_lengths);
    spec.keys = is_self ? spec.queries
                        : side(spec.sequences, differs ? may_pack && random_.one_in(2) : is_packed,
                               differs ? random_.one_in(2) : has_lengths);

    index_t scores = 0;
    for (index_t s = 0; s < spec.sequences; ++s) {
      scores += (spec.queries.run(s).length + 32) * (spec.keys.run(s).length + 32);
    }
    spec.key_heads = one_of({1, 1, 2, 3});
    index_t group = one_of({1, 1, 2, 3, 4});
    while (scores * spec.key_heads * group > most_scores_ && spec.key_heads * group > 1) {
      --(spec.key_heads > group ? spec.key_heads : group);
    }
    spec.heads = spec.key_heads * group;

    const auto size_up_to = [&](index_t most) { return random_.one_in(3) ? 8 + 8 * random_.below(most / 8) : most; };
    spec.size = size_up_to(form_.most_size);
    const bool is_square = spec.size <= form_.most_value_size && !random_.one_in(4);
    spec.value_size = is_square ? spec.size : size_up_to(form_.most_value_size);
    spec.packs_qkv = is_self && spec.size == spec.value_size && random_.one_in(2);
  }

  void draw_options(attention_spec& spec) {
    const auto reach = [&] { return one_of<index_t>({-1, 0, 1, 17, 64, 127, random_.below(300), index_t{1} << 40}); };
    const fo::key_window sliding{reach(), reach(), one_of({fo::diagonal::top_left, fo::diagonal::bottom_right})};
    spec.window = one_of({{}, fo::causal, fo::causal_bottom_right, sliding, sliding});
    if (random_.one_in(3)) spec.scale = static_cast<float>(random_.between(0.3, 2) * spec.scale_or_default());
    spec.has_lse = !random_.one_in(8);
    spec.has_dlse = random_.one_in(3);
    spec.has_sinks = random_.one_in(3);
    spec.has_dsinks = spec.has_sinks && !random_.one_in(4);
    spec.multiprocessor_cap = one_of({0, 0, 1, 2, 3});
    spec.spread = one_of({1, 2, 2, 4});
  }

  void draw_rules(attention_spec& spec) {
    spec.bias_is_shared = {random_.one_in(2), random_.one_in(4), random_.one_in(2)};
    spec.has_bias_gradient = !spec.bias_is_shared[1] && !random_.one_in(4);
    spec.masking = one_of({bias_mask::none, bias_mask::infinite, bias_mask::lowest});
    spec.soft_cap = one_of({0.5F, 2.0F, 30.0F});
    spec.dropout = one_of({0.1F, 0.1F, 0.25F, 0.5F, 0.5F, 0.9F, 0.0F, 1.0F});
    spec.has_key_on_device = random_.one_in(2);
  }

  void draw_layout(attention_spec& spec) {
    using a = arrangement;
    spec.layout = one_of({a::dense, a::dense, a::padded, a::padded, a::padded, a::scattered});
    if (spec.packs_qkv || !random_.one_in(4)) return;
    spec.odd_tensor = one_of({"q", "k", "v", "dout"});
    spec.odd_place.broadcasts[random_.below(3)] = true;
  }

  const attention_form& form_;
  std::uint64_t seed_;
  random_source random_;
  int most_tokens_;
  index_t most_scores_;
};

}  // namespace fusedops_test
