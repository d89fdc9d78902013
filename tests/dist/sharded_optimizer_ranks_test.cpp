// The sharded optimizers, against the single-rank ones.
#include <fusedops/dist/sharded_adam.hpp>
#include <fusedops/dist/sharded_lamb.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "sharded_training.hpp"

namespace fusedops_test {
namespace {

using bf16_training = sharded_training<bf16, float, float>;
#if defined(FUSEDOPS_TEST_FEWER_KERNELS)
using f16_training = bf16_training;
using narrow_wire_training = bf16_training;
#else
using f16_training = sharded_training<f16, f16, f16>;
using narrow_wire_training = sharded_training<float, float, bf16>;
#endif

constexpr int buckets = 4;

/// Two parameter groups, a loss scale, and a limit that clips every step.
template <class Options>
struct full_options {
  buffer<float> decays{{1, 2}, {0, 0.25}};
  buffer<std::int32_t> groups{{1, static_cast<index_t>(uneven_model().size())}, {1, 1, 0}};
  buffer<float> loss_scale{{1, 1}, {8}};
  Options options;

  full_options() {
    options.lr = 0.05;
    options.weight_decay = fo::per_group(decays.vector());
    options.control.max_grad_norm = 2;
    options.control.loss_scale = fo::on_device(loss_scale.pointer());
    options.control.skip_nonfinite = true;
    options.control.groups = groups.vector();
  }
};

template <class Training>
void step_single_adamw(Training& run, const fo::adamw_options& options) {
  require_ok(fo::adamw(run.ctx, run.whole_grads.list, run.whole_masters.list, run.whole_first.list,
                       run.whole_second.list, run.whole_step.pointer(), run.with_norm(options)));
}

template <class Training, class Communicator>
void check_adamw_step(Training& run, const Communicator& ranks, const fo::adamw_options& options) {
  run.draw_gradients(ranks);
  require_ok(fo::sharded_adamw(run.ctx, ranks, run.shard, run.step.pointer(), options));
  run.gather(ranks);
  step_single_adamw(run, options);
  run.expect_single_rank_results();
}

template <class Training, class Communicator>
fo::status step_lamb(Training& run, const Communicator& ranks, const fo::lamb_options& options) {
  run.env.lend_workspace(run.ctx, fo::sharded_lamb_workspace_bytes(run.ctx, ranks, run.shard, nullptr, options));
  return fo::sharded_lamb(run.ctx, ranks, run.shard, run.step.pointer(), options);
}

/// Any rank of any number, for calls that do not communicate.
struct imagined_rank : failing_communicator {
  int own;
  int all;

  imagined_rank(int rank, int size) : failing_communicator(0), own(rank), all(size) {}
  [[nodiscard]] int rank() const { return own; }
  [[nodiscard]] int size() const { return all; }
};

/// Checks which stream each collective gets. On a GPU, buckets arrive long after their call has returned, as they do
/// with NCCL, so that a missing wait shows.
struct late_communicator {
  const test_stream& first;
  const test_stream& second;
  device_memory sums{1 << 17};
  mutable int reductions = 0;

  [[nodiscard]] static int rank() { return world().rank(); }
  [[nodiscard]] static int size() { return world().size(); }

  fo::status all_reduce(fo::stream_t stream, void* values, index_t count, fo::wire_type type, fo::reduce_op how) const {
    CHECK(stream == first.handle());
    return world().all_reduce(stream, values, count, type, how);
  }

  fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, index_t count, fo::wire_type type) const {
    CHECK(stream == second.handle());
    REQUIRE(count * 4 <= sums.bytes());
    ++reductions;
    const fo::status result = world().reduce_scatter(stream, all, on_gpu ? sums.data() : own, count, type);
#if !defined(FUSEDOPS_HOST)
    second.enqueue_delay();
    require_success(GPU_API(MemcpyAsync)(own, sums.data(), count * 4, GPU_API(MemcpyDefault), stream));
#endif
    return result;
  }

  fo::status all_gather(fo::stream_t stream, const void* own, void* all, index_t bytes) const {
    CHECK(stream == second.handle());
    const fo::status result = world().all_gather(stream, own, all, bytes);
#if !defined(FUSEDOPS_HOST)
    second.enqueue_delay();
#endif
    return result;
  }
};

}  // namespace

TEST_CASE("the layout is the documented one") {
  // Bucket 0 has tensors at 0, 320, 320 and 384, and 448 elements. So each of three ranks has 192.
  const index_t firsts[3][5] = {{0, 0, 0, 0, 0}, {192, 0, 0, 0, 7}, {301, 0, 64, 0, 7}};
  const index_t sizes[3][5] = {{192, 0, 0, 0, 7}, {109, 0, 64, 0, 0}, {0, 0, 0, 1, 0}};
  bf16_training run;
  for (int rank = 0; rank < 3; ++rank) {
    run.make_shard(imagined_rank(rank, 3));
    for (int i = 0; i < 5; ++i) {
      INFO("rank ", rank, ", tensor ", i);
      const fo::optimizer_piece own = run.shard.piece(i);
      CHECK(own.first == firsts[rank][i]);
      CHECK(own.master.size == sizes[rank][i]);
      CHECK(reinterpret_cast<std::uintptr_t>(own.master.data) % 256 == 0);
    }
    run.expect_single_rank_results();
  }
  CHECK(run.shard.piece(-1).master.size == 0);
  CHECK(run.shard.piece(static_cast<int>(run.tensors.size())).master.size == 0);
}

TEST_CASE("sharded_adamw has the single rank's bits, while backward and forward go on beside its buckets") {
  bf16_training run;
  const late_communicator ranks{run.first_stream, run.second_stream};
  const full_options<fo::adamw_options> given;
  const model_tensors<float> from_backward(run.ctx);
  const model_tensors<bf16> in_forward(run.ctx);
  run.make_shard(ranks);
  for (int step = 1; step <= 3; ++step) {
    const double norm = run.draw_gradients(ranks);
    require_ok(fo::scale_tensors(run.ctx, run.grads.list, 1, from_backward.list));
    require_ok(fo::scale_tensors(run.ctx, run.grads.list, 0, run.grads.list));
#if !defined(FUSEDOPS_HOST)
    run.first_stream.enqueue_delay();
#endif
    require_ok(fo::scale_tensors(run.ctx, from_backward.list, 1, run.grads.list));
    // All, some and then none start early, so each step must forget which ones did in the step before.
    for (int early = 0; early < 2 * (3 - step); ++early) {
      require_ok(fo::reduce_gradients(run.ctx, ranks, run.shard, buckets - 1 - early));
    }
    require_ok(fo::sharded_adamw(run.ctx, ranks, run.shard, run.step.pointer(), given.options));
    require_ok(fo::gather_parameters(run.ctx, ranks, run.shard));
    for (int bucket = 0; bucket < buckets; ++bucket) require_ok(fo::await_parameters(run.ctx, run.shard, bucket));
    require_ok(fo::scale_tensors(run.ctx, run.params.list, 1, in_forward.list));

    step_single_adamw(run, given.options);
    run.expect_single_rank_results();
    for (std::size_t i = 0; i < run.tensors.size(); ++i) in_forward.each[i].expect_near(run.params.each[i].read(), 0);
    CHECK(read_floats(fo::vector(run.shard.grad_norm(), 1)) == numbers{norm});
    CHECK(run.skipped() == 0);
    CHECK(ranks.reductions == step * buckets);
  }
}

TEST_CASE("sharded_adam adds up f16 gradients in the context's stream") {
  f16_training run;
  run.options.stream = {};
  run.options.mean = false;
  run.make_shard(world());
  const full_options<fo::adam_options> given;
  for (int step = 0; step < 2; ++step) {
    run.draw_gradients(world());
    require_ok(fo::sharded_adam(run.ctx, world(), run.shard, run.step.pointer(), given.options));
    require_ok(fo::gather_parameters(run.ctx, world(), run.shard));
    require_ok(fo::adam(run.ctx, run.whole_grads.list, run.whole_masters.list, run.whole_first.list,
                        run.whole_second.list, run.whole_step.pointer(), run.with_norm(given.options)));
    run.expect_single_rank_results();
  }
}

TEST_CASE("sharded_lamb takes the norms of whole tensors, with float gradients that travel as bf16") {
  narrow_wire_training run;
  run.make_shard(world());
  const full_options<fo::lamb_options> given;
  const auto single_rank = [&](auto call) {
    return call(run.ctx, run.whole_grads.list, run.whole_masters.list, run.whole_first.list, run.whole_second.list,
                run.whole_step.pointer(), run.with_norm(given.options));
  };
  for (int step = 1; step <= 3; ++step) {
    run.draw_gradients(world());
    require_ok(step_lamb(run, world(), given.options));
    run.gather(world());
    run.env.lend_workspace(run.ctx, single_rank([](const auto&... all) { return fo::lamb_workspace_bytes(all...); }));
    require_ok(single_rank([](const auto&... all) { return fo::lamb(all...); }));
    // Only the order of the norms' sums differs. Updates are below 1/8, so an error of 16 roundings in the ratio is
    // one unit in the last place of a master, which is below 2. The master's own rounding may add another.
    run.expect_single_rank_results(step * 0x1p-22);
  }
}

TEST_CASE("sharded_step runs another optimizer") {
  bf16_training run;
  run.options.states = 1;
  run.make_shard(world());
  full_options<fo::sgd_options> given;
  given.options.momentum = 0.9;
  const auto update = [&](const fo::step_options& common) {
    fo::sgd_options options = given.options;
    options.control = common;
    return fo::sgd(run.ctx, run.shard.grads(), run.shard.masters(), run.shard.state(0), run.step.pointer(), options);
  };
  for (int step = 0; step < 2; ++step) {
    run.draw_gradients(world());
    require_ok(fo::sharded_step(run.ctx, world(), run.shard, update, given.options.control));
    run.gather(world());
    require_ok(fo::sgd(run.ctx, run.whole_grads.list, run.whole_masters.list, run.whole_first.list,
                       run.whole_step.pointer(), run.with_norm(given.options)));
    run.expect_single_rank_results();
  }
  given.options.lr = -1;
  check_invalid(fo::sharded_step(run.ctx, world(), run.shard, update), "sharded_step", {"sgd: lr is -1"});
}

TEST_CASE("all ranks skip a step that one of them cannot take") {
  narrow_wire_training run;
  run.make_shard(world());
  full_options<fo::adamw_options> adamw;
  full_options<fo::lamb_options> lamb;
  buffer<std::int32_t> flag({1, 1}, {0});
  adamw.options.control.skip = lamb.options.control.skip = flag.pointer();
  check_adamw_step(run, world(), adamw.options);

  const bool is_last = world().rank() == world().size() - 1;
  for (const double spoiled : {HUGE_VAL, static_cast<double>(NAN), 0.0}) {
    INFO("the last rank has the gradient ", spoiled, ", and without one its flag");
    run.draw_gradients(world());
    if (is_last) run.grads.each[4].assign({spoiled});  // all of which is the first rank's to update
    flag.assign({is_last && spoiled == 0 ? -1.0 : 0.0});
    require_ok(fo::sharded_adamw(run.ctx, world(), run.shard, run.step.pointer(), adamw.options));
    CHECK(run.skipped() == 1);
    require_ok(step_lamb(run, world(), lamb.options));
    CHECK(run.skipped() == 1);
    run.gather(world());
    run.expect_single_rank_results();
  }
  flag.assign({0});
  check_adamw_step(run, world(), adamw.options);
  CHECK(run.skipped() == 0);
}

TEST_CASE("pieces that were saved at one number of ranks continue at another") {
  bf16_training run;
  const full_options<fo::adamw_options> given;
  run.make_shard(world());
  check_adamw_step(run, world(), given.options);

  const auto for_each_piece = [&](auto visit) {
    for (int i = 0; i < static_cast<int>(run.tensors.size()); ++i) {
      const fo::optimizer_piece own = run.shard.piece(i);
      for (const auto& piece : {own.master, own.states[0], own.states[1]}) visit(i, own.first, piece);
    }
  };
  std::deque<std::vector<float>> saved;
  for_each_piece([&](int tensor, index_t first, fo::vector_view<float> piece) {
    std::vector<float>& whole = saved.emplace_back(run.tensors[tensor].param.size);
    if (piece.size > 0) copy_bytes(&whole[first], piece.data, piece.size * 4);
    MPI_Allreduce(MPI_IN_PLACE, whole.data(), static_cast<int>(whole.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  });

  MPI_Comm handle = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world().rank() == 0 ? 0 : 1, 0, &handle);
  const fo::mpi_communicator fewer(handle);
  MPI_Comm_free(&handle);
  for (auto& each : run.params.each) each.assign({0});
  run.make_shard(fewer);
  for_each_piece([&](int /*tensor*/, index_t first, fo::vector_view<float> piece) {
    if (piece.size > 0) copy_bytes(piece.data, &saved.front()[first], piece.size * 4);
    saved.pop_front();
  });
  run.gather(fewer);
  run.expect_single_rank_results();
  check_adamw_step(run, fewer, given.options);
}

TEST_CASE("make_optimizer_shard refuses bad arguments, and writes nothing") {
  bf16_training run;
  const std::size_t needed = fo::optimizer_shard_bytes(world(), run.tensors.data(), run.tensors.size(), run.shard);
  const buffer<std::uint8_t> storage({1, static_cast<index_t>(needed) + 4096});
  auto tensors = run.tensors;
  const auto refuses = [&](const char* mention, std::size_t count, void* memory, std::size_t bytes, int states = 2) {
    check_invalid(fo::make_optimizer_shard(run.ctx, world(), tensors.data(), count, memory, bytes, run.shard,
                                           {fo::stream_t{}, true, states}),
                  "make_optimizer_shard", {mention});
    tensors = run.tensors;
  };
  const auto refuses_tensors = [&](const char* mention) {
    refuses(mention, tensors.size(), storage.pointer(), storage.size());
  };
  refuses("count is 0", 0, storage.pointer(), needed);
  refuses("storage is null", tensors.size(), nullptr, needed);
  refuses("this rank needs", tensors.size(), storage.pointer(), needed - 1);
  refuses("states is 7", tensors.size(), storage.pointer(), needed, 7);
  tensors[0].bucket = 1;
  refuses_tensors("tensor 0 is in bucket 1");
  tensors[8].bucket = 2;
  refuses_tensors("tensor 8 is in bucket 2");
  tensors[8].bucket = 5;
  refuses_tensors("tensor 8 is in bucket 5");
  tensors[2].grad.size = 63;
  refuses_tensors("tensor 2 has 64 elements, its gradient has 63");
  tensors[3].param.size = tensors[3].grad.size = -1;
  CHECK(fo::optimizer_shard_bytes(world(), tensors.data(), tensors.size(), run.shard) == 0);
  refuses_tensors("tensor 3 has the size -1");
  tensors[8].grad.data = nullptr;
  refuses_tensors("grad: tensor 8 is null");
  tensors[8].param.data = tensors[0].param.data;
  refuses_tensors("param: tensor 8 overlaps tensor 0");
  tensors[4].param.data = reinterpret_cast<bf16*>(storage.pointer());
  refuses_tensors("param: tensor 4 overlaps storage");
  storage.expect_unchanged();
  CHECK(run.shard.grad_norm() == nullptr);
}

TEST_CASE("a bad call on a shard starts no collective, and writes nothing") {
  bf16_training run;
  const failing_communicator ranks(-1);
  std::int64_t* step = run.step.pointer();
  const auto all_refuse = [&](const auto& communicator, const char* mention) {
    const auto never = [](const fo::step_options& /*common*/) { return fo::status(); };
    check_invalid(fo::reduce_gradients(run.ctx, communicator, run.shard, 0), "reduce_gradients", {mention});
    check_invalid(fo::sharded_adamw(run.ctx, communicator, run.shard, step), "sharded_adamw", {mention});
    check_invalid(fo::sharded_lamb(run.ctx, communicator, run.shard, step), "sharded_lamb", {mention});
    check_invalid(fo::sharded_step(run.ctx, communicator, run.shard, never), "sharded_step", {mention});
    check_invalid(fo::gather_parameters(run.ctx, communicator, run.shard), "gather_parameters", {mention});
  };
  all_refuse(ranks, "was not built");
  check_invalid(fo::await_parameters(run.ctx, run.shard), "await_parameters", {"was not built"});
  run.make_shard(imagined_rank(0, 7));
  all_refuse(ranks, "shard is of rank 0 of 7");
  run.options.states = 1;
  run.make_shard(ranks);
  check_invalid(fo::sharded_adam(run.ctx, ranks, run.shard, step), "sharded_adam", {"2 states, the shard has 1"});

  run.options.states = 2;
  run.make_shard(ranks);
  run.draw_gradients(ranks);
  const numbers before = run.storage->read();
  for (const int bucket : {-1, buckets}) {
    check_invalid(fo::reduce_gradients(run.ctx, ranks, run.shard, bucket), "reduce_gradients", {"has 4 buckets"});
    check_invalid(fo::await_parameters(run.ctx, run.shard, bucket), "await_parameters", {"has 4 buckets"});
  }
  check_invalid(fo::sharded_adamw(run.ctx, ranks, run.shard, nullptr), "sharded_adamw", {"step is null"});
  check_invalid(fo::sharded_adamw(run.ctx, ranks, run.shard, step, {-1}), "sharded_adamw", {"lr is -1"});
  check_invalid(fo::sharded_adamw(run.ctx, ranks, run.shard, step, run.with_norm(fo::adamw_options{})), "sharded_adamw",
                {"grad_norm must be null"});
  full_options<fo::lamb_options> lamb;
  run.env.workspace_shortfall = 1;
  check_error(step_lamb(run, ranks, lamb.options), fo::status_code::workspace_too_small, "sharded_lamb", {});
  run.env.workspace_shortfall = 0;
  lamb.options.control.groups.size = 2;
  check_invalid(step_lamb(run, ranks, lamb.options), "sharded_lamb", {"groups has 2 elements"});
  CHECK(ranks.calls() == 0);
  CHECK(run.storage->read() == before);
  run.env.expect_unchanged();
  run.expect_single_rank_results();
}

TEST_CASE("a failed collective is the call's status, and nothing starts after it") {
  bf16_training run;
  run.make_shard(world());
  check_failed_collectives("sharded_adamw", [&](const auto& ranks) {
    return fo::sharded_adamw(run.ctx, ranks, run.shard, run.step.pointer());
  });
  check_failed_collectives("sharded_lamb", [&](const auto& ranks) { return step_lamb(run, ranks, {}); });
  run.step.expect_near({2}, 0);
  check_failed_collectives("reduce_gradients",
                           [&](const auto& ranks) { return fo::reduce_gradients(run.ctx, ranks, run.shard, 0); });
  check_failed_collectives("gather_parameters",
                           [&](const auto& ranks) { return fo::gather_parameters(run.ctx, ranks, run.shard); });
  run.storage->expect_guards_intact();
}

#if !defined(FUSEDOPS_HOST)
namespace {

/// One rank whose calls only enqueue, as NCCL's do. Its wire is float.
struct lone_communicator {
  [[nodiscard]] static int rank() { return 0; }
  [[nodiscard]] static int size() { return 1; }
  static fo::status all_reduce(fo::stream_t, void*, index_t, fo::wire_type, fo::reduce_op) { return {}; }
  static fo::status all_gather(fo::stream_t, const void*, void*, index_t) { return {}; }
  static fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, index_t count, fo::wire_type) {
    if (count > 0) require_success(GPU_API(MemcpyAsync)(own, all, count * 4, GPU_API(MemcpyDefault), stream));
    return {};
  }
};

}  // namespace

TEST_CASE("a step over both streams replays as one graph") {
  bf16_training run;
  const lone_communicator alone;
  const full_options<fo::adamw_options> given;
  run.make_shard(alone);
  check_adamw_step(run, alone, given.options);
  const gpu_graph graph(run.first_stream, [&] {
    require_ok(fo::reduce_gradients(run.ctx, alone, run.shard, buckets - 1));
    require_ok(fo::sharded_adamw(run.ctx, alone, run.shard, run.step.pointer(), given.options));
    run.gather(alone);
  });
  for (int step = 0; step < 2; ++step) {
    run.draw_gradients(alone);
    graph.replay();
    require_ok(fo::await_parameters(run.ctx, run.shard));
    step_single_adamw(run, given.options);
    run.expect_single_rank_results();
  }
}
#endif

}  // namespace fusedops_test
