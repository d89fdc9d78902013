// Writes the start of a run, so that another implementation can repeat it. docs/trainer.md describes the files.
#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

#include "model.hpp"
#include "optimizer.hpp"

namespace trainer {

class trace {
 public:
  static constexpr index_t steps = 100;

  trace(const options& chosen, const std::vector<float>& initial_weights) : folder_(chosen.trace_folder) {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) fail("cannot create the folder ", chosen.trace_folder, ": ", error.message());
    if (!std::filesystem::is_empty(folder_)) {
      fail(chosen.trace_folder, " is not empty, and --trace overwrites nothing");
    }
    append("settings.json", describe(chosen));
    append("weights.f32", initial_weights);
  }

  void add_step(const device& dev, const batch& rows, const std::vector<fo::matrix_view<std::int32_t>>& choices,
                fo::vector_view<float> loss) const {
    append("contexts.u8", dev.download(flat(rows.contexts)));
    append("labels.u8", dev.download(rows.labels));
    for (const auto& of_block : choices) append("experts.i32", dev.download(flat(of_block)));
    append("losses.f32", dev.download(loss));
  }

 private:
  static std::string describe(const options& chosen) {
    std::ostringstream json;
    json.precision(9);
    const char* separator = "{\n";
    const auto field = [&](const char* name, auto value) {
      json << separator << "  \"" << name << "\": " << value;
      separator = ",\n";
    };
    field("window", chosen.window);
    field("width", chosen.width);
    field("hidden", chosen.hidden);
    field("blocks", chosen.blocks);
    field("experts", chosen.experts);
    field("top_k", chosen.top_k);
    field("aux_loss", chosen.aux_loss);
    field("batch", chosen.batch);
    field("steps", chosen.steps);
    field("lr", chosen.lr);
    field("warmup", chosen.warmup);
    field("weight_decay", chosen.weight_decay);
    field("beta1", optimizer::beta1);
    field("beta2", optimizer::beta2);
    field("max_grad_norm", optimizer::max_grad_norm);
    field("norm_eps", norm_eps);
    return json.str() + "\n}\n";
  }

  template <class Values>
  void append(const char* name, const Values& values) const {
    std::ofstream file(folder_ / name, std::ios::binary | std::ios::app);
    file.write(reinterpret_cast<const char*>(values.data()),
               static_cast<std::streamsize>(values.size() * sizeof(values[0])));
    file.close();
    if (!file) fail("cannot write ", (folder_ / name).string());
  }

  std::filesystem::path folder_;
};

}  // namespace trainer
