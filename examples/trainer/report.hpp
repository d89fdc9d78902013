// What the trainer prints before, during and after training.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "curve.hpp"
#include "device.hpp"
#include "files.hpp"
#include "options.hpp"
#include "ranks.hpp"

namespace trainer {

inline void print_plan(const options& chosen, const ranks& all, index_t training_tokens, index_t validation_tokens,
                       index_t weights, const std::string& folder) {
  std::printf("Device: %s%s\n", runtime::device_name().c_str(),
              runtime::is_gpu && chosen.use_graph ? ", each step one replayed graph" : "");
  if (all.link() != nullptr) {
    std::printf("Ranks:  %d over %s, with a sharded optimizer\n", all.count(), all.transport());
  }
  std::printf("Text:   %s; %" PRId64 " tokens train, %" PRId64 " validate\n", chosen.text_file.c_str(), training_tokens,
              validation_tokens);
  std::printf("Model:  %" PRId64 " weights; layers %" PRId64 ", heads %" PRId64 " (%" PRId64 " of keys), width %" PRId64
              ", hidden %" PRId64 "\n",
              weights, chosen.layers, chosen.heads, chosen.kv_heads, chosen.width, chosen.hidden);
  std::printf("Steps:  %" PRId64 " sequences of %" PRId64 " tokens, dropout %g, %s", chosen.batch, chosen.context,
              chosen.dropout, chosen.precision.c_str());
  if (chosen.experts > 0) {
    std::printf(", %" PRId64 " of %" PRId64 " experts for each token", chosen.top_k, chosen.experts);
  }
  std::printf("; dense products by %s\n", chosen.use_cublas ? "cuBLAS where it has them" : "fusedops");
  std::printf("Output: loss.csv%s in %s\n\n", chosen.save_every > 0 ? ", loss.svg and checkpoint" : " and loss.svg",
              folder.c_str());
  std::fflush(stdout);
}

/// The most rows that an expert had in any block, over the mean. 0 without experts.
inline double imbalance(const device& dev, const std::vector<fo::matrix_view<std::int32_t>>& choices,
                        const options& chosen) {
  index_t most = 0;
  for (const fo::matrix_view<std::int32_t>& of_block : choices) {
    std::vector<index_t> rows(static_cast<std::size_t>(chosen.experts));
    for (const std::int32_t expert : dev.download(flat(of_block))) most = std::max(most, ++rows.at(expert));
  }
  return static_cast<double>(most * chosen.experts) / static_cast<double>(chosen.step_tokens() * chosen.top_k);
}

/// Follows a validation.
inline void print_progress(const loss_curve& curve, double tokens_per_second, double busiest, const options& chosen) {
  const std::size_t reports = curve.validation.size();
  const index_t last_report = reports > 1 ? curve.validated_steps[reports - 2] : 0;
  std::printf("step %5" PRId64 "/%" PRId64 "   loss %.4f   validation %.4f   %9.0f tokens/s", curve.steps(),
              chosen.steps, curve.mean_training_loss(last_report, curve.steps()), curve.validation.back(),
              tokens_per_second);
  if (chosen.experts > 0) std::printf("   busiest expert %.2fx", busiest);
  std::puts("");
  std::fflush(stdout);
}

inline void print_results(const loss_curve& curve, const std::vector<float>& weights) {
  const auto best = std::min_element(curve.validation.begin(), curve.validation.end());
  const index_t best_step = curve.validated_steps.at(best - curve.validation.begin());
  std::printf("\nBest validation loss: %.4f nats per token, at step %" PRId64 "\n", *best, best_step);
  std::printf("Checksum of the final weights: %s\n", hexadecimal(hash_of(bytes_in(weights))).c_str());
}

}  // namespace trainer
