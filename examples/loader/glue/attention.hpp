#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <tuple>
#include <type_traits>

#include "call.hpp"

namespace glue {

/// `B` is the bias's type, or void.
template <int Size, int ValueSize, class X, bool Capped, class B, bool Alibi, bool Drops>
struct attention_form {
  static constexpr int size = Size;
  static constexpr int value_size = ValueSize;
  using element = X;
  using bias_element = B;

  struct numbers {
    window_numbers window;
    double scale, soft_cap, dropout;
  };

  struct inputs {
    input<X> q, k, v;
    input<B> bias;
    input<float> alibi_slopes, sinks;
    input<int32_t> query_starts, query_lengths, key_starts, key_lengths;
    input<std::uint64_t> key;

    [[nodiscard]] fo::attention_options options(const numbers& own) const {
      fo::attention_options all;
      all.window = own.window.get();
      all.scale = static_cast<float>(own.scale);
      all.queries = {query_starts.vector(), query_lengths.vector()};
      all.keys = {key_starts.vector(), key_lengths.vector()};
      all.sinks = sinks.vector();
      return all;
    }

    [[nodiscard]] auto rules(const numbers& own, const output<B>& dbias) const {
      const fo::soft_cap cap{static_cast<float>(own.soft_cap)};
      const fo::attention_dropout dropout{static_cast<float>(own.dropout), fo::random_key{0, 0, key.data}};
      const auto chosen = std::tuple_cat(only_if<Capped>(cap), bias_rule(dbias),
                                         only_if<Alibi>(fo::alibi{alibi_slopes.vector()}), only_if<Drops>(dropout));
      return std::apply([](const auto&... each) { return fo::score_rules(each...); }, chosen);
    }

    [[nodiscard]] auto bias_rule([[maybe_unused]] const output<B>& dbias) const {
      if constexpr (std::is_void_v<B>) {
        return std::tuple<>();
      } else {
        return std::make_tuple(fo::bias(bias.heads_first(), dbias.heads_first()));
      }
    }
  };

  template <bool Wanted, class Rule>
  static auto only_if([[maybe_unused]] const Rule& rule) {
    if constexpr (Wanted) {
      return std::make_tuple(rule);
    } else {
      return std::tuple<>();
    }
  }
};

template <class Form>
struct attention {
  typename Form::inputs in;
  output<typename Form::element> out;
  output<float> lse;
  typename Form::numbers numbers;

  fo::status operator()(const pass& how) const {
    const output<typename Form::bias_element> no_gradient{};
    return go(how, in.q.heads(), in.k.heads(), in.v.heads(), in.rules(numbers, no_gradient), out.heads(), lse.matrix(),
              in.options(numbers));
  }

  template <class... Arguments>
  static fo::status go(const pass& how, const Arguments&... arguments) {
    if (how.runs()) return fo::attention<Form::size, Form::value_size>(how.ctx, arguments...);
    return how.needs(fo::attention_workspace_bytes<Form::size, Form::value_size>(how.ctx, arguments...));
  }
};

template <class Form>
struct attention_backward {
  input<typename Form::element> dout, out;
  input<float> dlse, lse;
  typename Form::inputs in;
  output<typename Form::element> dq, dk, dv;
  output<typename Form::bias_element> dbias;
  output<float> dsinks;
  typename Form::numbers numbers;

  fo::status operator()(const pass& how) const {
    fo::attention_options options = in.options(numbers);
    options.dsinks = dsinks.vector();
    options.dlse = dlse.matrix();
    return go(how, dout.heads(), in.q.heads(), in.k.heads(), in.v.heads(), in.rules(numbers, dbias), out.heads(),
              lse.matrix(), dq.heads(), dk.heads(), dv.heads(), options);
  }

  template <class... Arguments>
  static fo::status go(const pass& how, const Arguments&... arguments) {
    if (how.runs()) return fo::attention_backward<Form::size, Form::value_size>(how.ctx, arguments...);
    return how.needs(fo::attention_backward_workspace_bytes<Form::size, Form::value_size>(how.ctx, arguments...));
  }
};

}  // namespace glue
