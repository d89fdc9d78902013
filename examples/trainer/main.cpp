// Trains a transformer language model with fusedops. docs/trainer.md describes it; model.hpp is the place to go next.
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <memory>
#include <optional>

#include "dense_branch.hpp"
#include "expert_branch.hpp"
#include "linear_fp8.hpp"
#include "model.hpp"
#include "optimizer.hpp"
#include "options.hpp"
#include "ranks.hpp"
#include "report.hpp"
#include "run_folder.hpp"
#include "sample.hpp"
#include "text.hpp"
#include "trace.hpp"

namespace trainer {
namespace {

using steady_clock = std::chrono::steady_clock;

/// Keeps each step's loss on the device, so that the host waits only when it reports or saves.
struct record_loss {
  const float* loss;
  const std::int64_t* step;
  float* history;

  FUSEDOPS_DEVICE void operator()(index_t /*index*/) const { history[*step] = *loss; }
};

/// The ranks take batches in turn. `rows` and `loss` are scratch.
template <class Model>
double validate(const device& dev, const ranks& all, const Model& net, const dataset& data, const options& share,
                const batch& rows, fo::vector_view<float> loss) {
  double total = 0;
  for (index_t first = all.own() * share.batch; first < data.validation_windows(); first += all.count() * share.batch) {
    const batch part = rows.first(std::min(share.batch, data.validation_windows() - first) * share.context);
    const index_t labels = data.take_validation_batch(first, part);
    net.evaluate(part, loss);
    total += static_cast<double>(dev.download(loss).front()) * static_cast<double>(labels);
  }
  total = all.sums({total}).front();
  if (!std::isfinite(total)) fail("the validation loss is not finite; try a lower --lr");
  return total / static_cast<double>(data.validation_tokens());
}

/// Returns the curve so far.
template <class Model>
loss_curve resume(const run_folder& folder, const std::string& settings, const Model& net, optimizer& adamw,
                  const options& chosen) {
  const checkpoint saved = folder.load();
  const index_t step = saved.curve.steps();
  require_same_run(saved.settings, settings, folder.checkpoint_file());
  if (static_cast<index_t>(saved.weights.size()) != net.parameters().elements() || step > chosen.steps) {
    fail(folder.checkpoint_file(), " is corrupt: its arrays do not fit its settings");
  }
  if (step > chosen.stop_at) fail("--stop-at is ", chosen.stop_at, ", but the run is at step ", step, " already");
  adamw.restore(saved);
  folder.draw(saved.curve);  // the run may have died between writing its checkpoint and its curve
  std::printf("Resuming after step %" PRId64 "\n", step);
  return saved.curve;
}

/// A run that has diverged must not replace a good checkpoint.
void save(const run_folder& folder, const checkpoint& state) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::all_of(state.weights.begin(), state.weights.end(), is_finite)) {
    fail("a weight is not finite after step ", state.curve.steps(), "; try a lower --lr");
  }
  folder.save(state);
  folder.draw(state.curve);
}

/// The first step after `done` at which the host has something to do.
index_t next_pause(index_t done, const options& chosen) {
  const auto next_multiple = [&](index_t period) {
    return period == 0 ? chosen.steps : ((done / period) + 1) * period;
  };
  return std::min(
      {next_multiple(chosen.validate_every), next_multiple(chosen.save_every), chosen.stop_at, chosen.steps});
}

template <class Model>
loss_curve train(device& dev, const ranks& all, const Model& net, optimizer& adamw, const dataset& data,
                 const std::string& settings, const run_folder& folder, const options& chosen) {
  const options share = share_of(chosen, all.count());
  const dropout_plan drop(chosen, all.own(), adamw.key_increments());
  const batch rows{dev.zeros<token>(share.step_tokens()), dev.zeros<token>(share.step_tokens())};
  const fo::vector_view<float> loss = dev.zeros<float>(1);
  const fo::vector_view<float> history = dev.zeros<float>(chosen.steps);
  loss_curve curve = chosen.resume_folder.empty() ? loss_curve{} : resume(folder, settings, net, adamw, chosen);
  std::optional<trace> tracer;
  if (!chosen.trace_folder.empty()) tracer.emplace(chosen, adamw.weights());
  net.refresh_weights();

  // Every step makes the same calls with the same arguments: whatever changes is in device memory.
  runtime::work take_step = [&] {
    data.draw_training_batch(adamw.step(), all.own(), rows);
    net.forward_and_backward(rows, drop, adamw.start_exchange(), loss);
    dev.for_each("record_loss", 1, record_loss{loss.data, adamw.step(), history.data});
    adamw.update();
  };

  const index_t first_step = curve.steps();
  const index_t last_step = std::min(chosen.stop_at, chosen.steps);
  for (index_t done = first_step; done < last_step; done = curve.steps()) {
    const index_t pause = next_pause(done, chosen);
    const auto start = steady_clock::now();
    for (index_t step = done; step < pause; ++step) {
      // The first step runs outside the graph, so that libraries have loaded their kernels before the capture.
      if (step == first_step + 1 && chosen.use_graph) take_step = runtime::capture(dev.ctx().stream(), take_step);
      take_step();
      if (tracer && step < trace::steps) tracer->add_step(dev, step, net, rows, loss);
    }
    const std::vector<float> own_losses = dev.download(slice(history, done, pause - done));
    for (const double sum : all.sums({own_losses.begin(), own_losses.end()})) {
      curve.training.push_back(static_cast<float>(sum / all.count()));
      if (!std::isfinite(sum)) fail("the loss is not finite at step ", curve.steps(), "; try a lower --lr");
    }
    const std::chrono::duration<double> elapsed = steady_clock::now() - start;
    dev.check_faults();
    adamw.gather_weights();
    net.refresh_weights();

    if (pause % chosen.validate_every == 0 || pause == chosen.steps) {
      const double busiest = imbalance(dev, net.choices(), share);
      curve.validation.push_back(validate(dev, all, net, data, share, rows, loss));
      curve.validated_steps.push_back(pause);
      print_progress(curve, static_cast<double>((pause - done) * chosen.step_tokens()) / elapsed.count(), busiest,
                     chosen);
    }
    if (chosen.save_every == 0) {
      folder.draw(curve);
    } else if (pause % chosen.save_every == 0 || pause == last_step) {
      save(folder, adamw.save(settings, curve));
    }
  }
  return curve;
}

template <class Linear, class FeedForward>
void run(const ranks& all, const options& chosen) {
  const text whole = read_text(chosen);
  device dev;
  const dataset data(dev, whole, chosen);
  const model<Linear, FeedForward> net(dev, share_of(chosen, all.count()));
  optimizer adamw(dev, all, net.parameters(), chosen);
  const run_folder folder(chosen, all.is_first());
  print_plan(chosen, all, whole.training_tokens(), data.validation_tokens(), net.parameters().elements(),
             folder.name());

  const loss_curve curve = train(dev, all, net, adamw, data, describe_run(chosen, whole.hash), folder, chosen);
  if (curve.steps() < chosen.steps) {
    std::printf("\nStopped after step %" PRId64 "; --resume %s continues.\n", curve.steps(), folder.name().c_str());
    return;
  }

  print_results(curve, adamw.weights());
  if (chosen.sample_tokens > 0 && all.is_first())
    std::printf("\nSample:\n%s\n", write_sample(dev, net, whole, chosen).c_str());
}

template <class Linear>
void run_in_precision(const ranks& all, const options& chosen) {
  if (chosen.experts > 0) {
    run<Linear, expert_branch<Linear>>(all, chosen);
  } else {
    run<Linear, dense_branch<Linear>>(all, chosen);
  }
}

template <class Target>
void run_in_fp8(const ranks& all, const options& chosen) {
  using code = fo::native_e4m3<Target>;
  if constexpr (fo::is_supported<fo::op::linear, code, blocks_1x128, Target>) {
    run_in_precision<linear_fp8<code>>(all, chosen);
  } else {
    fail("--precision fp8 needs a build for one target with FP8 matrix instructions: sm_89 or later, gfx942 or gfx950");
  }
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) {
  std::unique_ptr<trainer::ranks> all;
  try {
    all = trainer::join_ranks();
    trainer::options chosen =
        trainer::parse_options({argv + 1, argv + argc}, trainer::runtime::is_gpu ? "small" : "tiny");
    chosen.use_graph = chosen.use_graph && all->allows_graphs();
    if (chosen.use_cublas && !trainer::cublas::exists) trainer::fail("--cublas needs a build for CUDA");
    if (chosen.wants_help) {
      std::printf("usage: trainer TEXT_FILE [flags]\n%s", trainer::flags_help);
    } else if (chosen.precision == "fp8") {
      trainer::run_in_fp8<trainer::runtime::target>(*all, chosen);
    } else {
      trainer::run_in_precision<trainer::linear_bf16>(*all, chosen);
    }
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("trainer: out of memory; try a smaller model, batch or text\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trainer: %s\n", error.what());
  }
  if (all != nullptr) all->end_job();
  return 1;
}
