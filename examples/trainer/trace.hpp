// Writes the start of a run, so that another implementation can repeat it. docs/trainer.md describes the files.
#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "dropout_plan.hpp"
#include "files.hpp"
#include "parameters.hpp"
#include "text.hpp"

namespace trainer {

class trace {
 public:
  static constexpr index_t steps = 100;

  trace(const options& chosen, const std::vector<float>& weights) : folder_(chosen.trace_folder) {
    create_empty_folder(chosen.trace_folder, "--trace");
    for (const setting& each : settings_of(chosen)) append("settings.txt", each.name + " " + each.value + "\n");
    append("settings.txt", "dropout-seed " + std::to_string(dropout_plan::seed_of(chosen, 0)) + "\n");
    append("weights.f32", weights);
  }

  template <class Model>
  void add_step(const device& dev, index_t step, const Model& net, const batch& rows,
                fo::vector_view<float> loss) const {
    if (step == 0) append("gradients.f32", dev.download(net.parameters().grads()));
    append("inputs.i32", dev.download(rows.inputs));
    append("labels.i32", dev.download(rows.labels));
    for (const auto& of_block : net.choices()) append("experts.i32", dev.download(flat(of_block)));
    append("losses.f32", dev.download(loss));
  }

 private:
  template <class Values>
  void append(const char* name, const Values& values) const {
    std::ofstream file(folder_ / name, std::ios::binary | std::ios::app);
    file << bytes_in(values);
    file.close();
    if (!file) fail("cannot write ", (folder_ / name).string());
  }

  fs::path folder_;
};

}  // namespace trainer
