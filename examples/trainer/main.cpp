// Trains a byte-level language model with fusedops. docs/trainer.md describes it; model.hpp is the place to go next.
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <optional>

#include "dense_branch.hpp"
#include "expert_branch.hpp"
#include "linear_fp8.hpp"
#include "model.hpp"
#include "optimizer.hpp"
#include "options.hpp"
#include "sample.hpp"
#include "text.hpp"
#include "trace.hpp"

namespace trainer {
namespace {

using steady_clock = std::chrono::steady_clock;

constexpr index_t reports_per_run = 20;
constexpr index_t most_steps_per_report = 1000;

/// Keeps each step's loss on the device, so that the host waits only when it reports.
struct record_loss {
  const float* loss;
  const std::int64_t* step;
  float* history;

  FUSEDOPS_DEVICE void operator()(index_t /*index*/) const { history[*step] = *loss; }
};

double mean_training_loss(const std::vector<float>& losses, index_t steps_before) {
  double total = 0;
  index_t step = steps_before;
  for (const float loss : losses) {
    ++step;
    if (!std::isfinite(loss)) fail("the loss is not finite at step ", step, "; try a lower --lr");
    total += static_cast<double>(loss);
  }
  return total / static_cast<double>(losses.size());
}

/// The most rows that an expert had in the last training step, over the mean.
template <class Model>
double imbalance(const device& dev, const Model& net, const options& chosen) {
  index_t most = 0;
  for (const fo::matrix_view<std::int32_t>& choices : net.choices()) {
    std::vector<index_t> rows(static_cast<std::size_t>(chosen.experts));
    for (const std::int32_t expert : dev.download(flat(choices))) most = std::max(most, ++rows.at(expert));
  }
  return static_cast<double>(most * chosen.experts) / static_cast<double>(chosen.batch * chosen.top_k);
}

/// `rows` and `loss` are scratch.
template <class Model>
double validate(const device& dev, const Model& net, const dataset& data, const batch& rows,
                fo::vector_view<float> loss) {
  double total = 0;
  for (index_t first = 0; first < data.validation_rows(); first += rows.labels.size) {
    const batch part = rows.first(std::min(rows.labels.size, data.validation_rows() - first));
    data.take_validation_batch(first, part);
    net.evaluate(part, loss);
    total += static_cast<double>(dev.download(loss).front()) * static_cast<double>(part.labels.size);
  }
  if (!std::isfinite(total)) fail("the validation loss is not finite; try a lower --lr");
  return total / static_cast<double>(data.validation_rows());
}

template <class Model>
void train(device& dev, const Model& net, const dataset& data, const options& chosen) {
  const optimizer adamw(dev, net.parameters(), chosen);
  const batch rows(dev, chosen.batch, chosen.window);
  const fo::vector_view<float> loss = dev.zeros<float>(1);
  const fo::vector_view<float> history = dev.zeros<float>(chosen.steps);
  std::optional<trace> tracer;
  if (!chosen.trace_folder.empty()) tracer.emplace(chosen, net.parameters().download());

  // Every step makes the same calls with the same arguments: whatever changes is in device memory.
  runtime::work take_step = [&] {
    data.draw_training_batch(adamw.step(), rows);
    net.forward_and_backward(rows, loss);
    dev.for_each("record_loss", 1, record_loss{loss.data, adamw.step(), history.data});
    adamw.update();
    net.refresh_weights();
  };

  const index_t steps_per_report = std::clamp<index_t>(chosen.steps / reports_per_run, 1, most_steps_per_report);
  double best_loss = HUGE_VAL;
  index_t best_step = 0;
  for (index_t done = 0; done < chosen.steps;) {
    const index_t steps = std::min(steps_per_report, chosen.steps - done);
    const auto start = steady_clock::now();
    for (index_t step = done; step < done + steps; ++step) {
      // The first step runs outside the graph, so that libraries have loaded their kernels before the capture.
      if (step == 1 && chosen.use_graph) take_step = runtime::capture(dev.ctx().stream(), take_step);
      take_step();
      if (tracer && step < trace::steps) tracer->add_step(dev, rows, net.choices(), loss);
    }
    const std::vector<float> losses = dev.download(slice(history, done, steps));
    const std::chrono::duration<double> elapsed = steady_clock::now() - start;

    dev.check_faults();
    const double training_loss = mean_training_loss(losses, done);
    const double busiest = imbalance(dev, net, chosen);
    const double validation_loss = validate(dev, net, data, rows, loss);
    done += steps;
    if (validation_loss < best_loss) {
      best_loss = validation_loss;
      best_step = done;
    }
    std::printf("step %5" PRId64 "/%" PRId64 "   loss %.4f   validation %.4f   %9.0f tokens/s", done, chosen.steps,
                training_loss, validation_loss, static_cast<double>(steps * chosen.batch) / elapsed.count());
    if (chosen.experts > 0) std::printf("   busiest expert %.2fx", busiest);
    std::puts("");
    std::fflush(stdout);
  }
  std::printf("\nBest validation loss: %.4f nats per byte, at step %" PRId64 "\n", best_loss, best_step);
}

/// FNV-1a over 32-bit words.
std::uint64_t checksum(const std::vector<float>& weights) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const float weight : weights) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &weight, sizeof(bits));
    hash = (hash ^ bits) * 0x100000001B3U;
  }
  return hash;
}

template <class Branch>
void run(const options& chosen) {
  const std::vector<token> text = read_text(chosen.text_file);
  device dev;
  const dataset data(dev, text, chosen.validation_bytes, chosen.seed);
  const model<Branch> net(dev, chosen);

  std::printf("Device: %s%s\n", runtime::device_name().c_str(),
              runtime::is_gpu && chosen.use_graph ? ", each step one replayed graph" : "");
  std::printf("Text:   %s; %" PRId64 " bytes train, %" PRId64 " validate\n", chosen.text_file.c_str(),
              data.training_bytes(), data.validation_rows());
  std::printf("Model:  %" PRId64 " weights; window %" PRId64 ", width %" PRId64 ", hidden %" PRId64 ", %" PRId64
              " blocks, batch %" PRId64 "\n",
              net.parameters().elements(), chosen.window, chosen.width, chosen.hidden, chosen.blocks, chosen.batch);
  std::printf("Blocks: %s", chosen.precision.c_str());
  if (chosen.experts > 0)
    std::printf(", %" PRId64 " of %" PRId64 " experts for each token", chosen.top_k, chosen.experts);
  std::printf("; dense products by %s\n\n", chosen.use_cublas ? "cuBLAS where it has them" : "fusedops");
  std::fflush(stdout);

  train(dev, net, data, chosen);

  std::printf("Checksum of the final weights: %016" PRIx64 "\n", checksum(net.parameters().download()));
  if (chosen.sample_bytes > 0) {
    const std::vector<token> opening(text.begin(), text.begin() + chosen.window);
    std::printf("\nSample:\n%s\n", write_sample(dev, net, opening, chosen).c_str());
  }
}

template <class Linear>
void run_in_precision(const options& chosen) {
  if (chosen.experts > 0) {
    run<expert_branch<Linear>>(chosen);
  } else {
    run<dense_branch<Linear>>(chosen);
  }
}

template <class Target>
void run_in_fp8(const options& chosen) {
  using code = fo::native_e4m3<Target>;
  if constexpr (fo::is_supported<fo::op::linear, code, blocks_1x128, Target>) {
    run_in_precision<linear_fp8<code>>(chosen);
  } else {
    fail("--precision fp8 needs a build for one target with FP8 matrix instructions: sm_89 or later, gfx942 or gfx950");
  }
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) {
  try {
    trainer::options defaults = trainer::runtime::is_gpu ? trainer::options{} : trainer::cpu_defaults();
    defaults.use_cublas = trainer::cublas::exists;
    const trainer::options chosen = trainer::parse_options({argc, argv}, defaults);
    if (chosen.wants_help) {
      std::printf("usage: trainer TEXT_FILE [flags]\n%s", trainer::flags_help);
    } else if (chosen.precision == "fp8") {
      trainer::run_in_fp8<trainer::runtime::target>(chosen);
    } else {
      trainer::run_in_precision<trainer::linear_bf16>(chosen);
    }
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("trainer: out of memory; try a smaller model, batch or text\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trainer: %s\n", error.what());
  }
  return 1;
}
