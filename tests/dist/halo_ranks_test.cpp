// Halo exchange, through the communicator and through peer memory, against windows on a whole image.
#include <fusedops/dist/halo_exchange.hpp>
#include <fusedops/dist/peer_halo_exchange.hpp>

#include "layers/shares.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {
namespace {

/// The extents in memory order, and which of them is split. That one's is left to the ranks.
struct image_spec {
  index_t extents[4];
  int axis;
  index_t halo;

  [[nodiscard]] index_t product(int from, int to) const {
    index_t result = 1;
    for (int i = from; i < to; ++i) result *= extents[i];
    return result;
  }
  [[nodiscard]] index_t outer() const { return product(0, axis); }
  [[nodiscard]] index_t inner() const { return product(axis + 1, 4); }
};

constexpr image_spec small_image{{2, 0, 3, 8}, 1, 1};
constexpr index_t capacity = 1 << 16;

/// NHWC and NCHW in turn, each split along H and along W.
image_spec draw_image(std::uint64_t seed) {
  random_source random(seed);
  const index_t batch = 1 + random.below(3);
  const index_t channels = random.one_in(2) ? 8 * (1 + random.below(3)) : 1 + random.below(20);
  const index_t side = 1 + random.below(12);
  const index_t halo = 1 + random.below(3);
  const int along_w = static_cast<int>(seed % 2);
  if (seed % 4 < 2) return {{batch, side, side, channels}, 1 + along_w, halo};
  return {{batch, channels, side, side}, 2 + along_w, halo};
}

/// This rank's window on an image whose positions the ranks share unevenly. Its halos start as 255.
template <class T>
class image_shard {
 public:
  image_shard(const image_spec& spec, std::uint64_t seed) : spec_(spec), seed_(seed) { x.assign(window(255, 255)); }

  [[nodiscard]] index_t halo() const { return spec_.halo * spec_.inner(); }
  void expect_filled() const { x.expect(exactly(window(from_image, 0))); }
  void expect_failed() const { x.expect(exactly(window(NAN, 0))); }

  template <class Communicator>
  fo::status exchange(const Communicator& ranks, environment& env, index_t halo_cols) const {
    auto ctx = env.context();
    env.lend_workspace(ctx, fo::halo_exchange_workspace_bytes(ctx, ranks, x.matrix(), halo_cols));
    return fo::halo_exchange(ctx, ranks, x.matrix(), halo_cols);
  }

  [[nodiscard]] fo::status by_peers(const fo::halo_mailbox& mailbox, const environment& env,
                                    const fo::peer_halo_exchange_options& options = {}) const {
    return fo::peer_halo_exchange(env.context(), mailbox, x.matrix(), halo(), options);
  }

 private:
  static constexpr double from_image = -1;

  [[nodiscard]] index_t start_of(int rank) const {
    random_source random(seed_);
    index_t start = 0;
    for (int i = 0; i < rank; ++i) start += spec_.halo * (1 + random.below(2)) + random.below(2) * random.below(6);
    return start;
  }

  /// Its values are whole numbers that every dtype holds. `outside` is for the halos beyond the image.
  [[nodiscard]] numbers window(double in_halos, double outside) const {
    const index_t total = start_of(world().size());
    const numbers image = random_source(seed_ + 1).many_between(spec_.outer() * total * spec_.inner(), 1, 250);
    numbers values;
    for (index_t line = 0; line < spec_.outer(); ++line) {
      for (index_t position = first_ - spec_.halo; position < end_ + spec_.halo; ++position) {
        const bool is_own = position >= first_ && position < end_;
        const double stand_in = position < 0 || position >= total ? outside : (is_own ? from_image : in_halos);
        for (index_t i = 0; i < spec_.inner(); ++i) {
          const index_t at = (line * total + position) * spec_.inner() + i;
          values.push_back(stand_in == from_image ? std::floor(image[at]) : stand_in);
        }
      }
    }
    return values;
  }

  [[nodiscard]] buffer<T> allocate() const {
    random_source random = own_random(seed_);
    const index_t cols = (end_ - first_ + 2 * spec_.halo) * spec_.inner();
    return buffer<T>({spec_.outer(), cols}, {}, draw_placement(random, cols));
  }

  image_spec spec_;
  std::uint64_t seed_;
  index_t first_ = start_of(world().rank());
  index_t end_ = start_of(world().rank() + 1);

 public:
  buffer<T> x = allocate();
};

/// `exchange(shard)` runs on drawn images of every element size, and on some that have nothing to send.
template <class Exchange>
void check_images(Exchange exchange) {
  const auto check = [&](const auto& shard) {
    require_ok(exchange(shard));
    shard.expect_filled();
  };
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 8U : 24U); ++seed) {
    INFO("seed ", seed);
    check(image_shard<bf16>(draw_image(seed), seed));
    check(image_shard<float>(draw_image(seed + 100), seed + 100));
    check(image_shard<std::uint8_t>(draw_image(seed + 200), seed + 200));
  }
  check(image_shard<bf16>({{0, 0, 3, 8}, 1, 1}, 0));
  check(image_shard<bf16>({{2, 0, 3, 8}, 1, 0}, 0));
  check(image_shard<bf16>(small_image, 0));
}

class open_mailbox : public fo::halo_mailbox {
 public:
  explicit open_mailbox(index_t bytes = capacity) { require_ok(open(fo::context{}, world(), bytes)); }
  open_mailbox(const open_mailbox&) = delete;
  open_mailbox& operator=(const open_mailbox&) = delete;
  ~open_mailbox() {
    // After a failure the other ranks are elsewhere, and the runner must get to abort them.
    if (std::uncaught_exceptions() == 0) CHECK(close(fo::context{}, world()).ok());
  }
};

}  // namespace

TEST_CASE("halo_exchange fills the halos from the neighbours, and the outer ones with zeros") {
  check_images([](const auto& shard) {
    environment env;
    const fo::status result = shard.exchange(world(), env, shard.halo());
    env.expect_faults(0);
    return result;
  });
}

TEST_CASE("peer_halo_exchange does the same, many times through one mailbox") {
  const open_mailbox mailbox;
  const environment env;
  check_images([&](const auto& shard) { return shard.by_peers(mailbox, env); });
  env.expect_faults(0);
}

TEST_CASE("a rank that is alone gets zeros at both ends") {
  const fo::mpi_communicator alone(MPI_COMM_SELF);
  const buffer<float> x({1, 4}, {9, 1, 2, 9});
  environment env;
  auto ctx = env.context();
  env.lend_workspace(ctx, fo::halo_exchange_workspace_bytes(ctx, alone, x.matrix(), 1));
  require_ok(fo::halo_exchange(ctx, alone, x.matrix(), 1));
  x.expect_near({0, 1, 2, 0}, 0);

  x.restore();
  fo::halo_mailbox mailbox;
  require_ok(mailbox.open(ctx, alone, 4));
  require_ok(fo::peer_halo_exchange(ctx, mailbox, x.matrix(), 1));
  x.expect_near({0, 1, 2, 0}, 0);
  require_ok(mailbox.close(ctx, alone));
}

TEST_CASE("exchanges that follow each other with no wait between them stay apart") {
  const open_mailbox mailbox;
  const environment env;
  std::vector<std::unique_ptr<image_shard<float>>> shards(is_small_run() ? 6 : 40);
  for (std::size_t i = 0; i < shards.size(); ++i) shards[i] = std::make_unique<image_shard<float>>(draw_image(i), i);
  MPI_Barrier(MPI_COMM_WORLD);
  for (const auto& shard : shards) require_ok(shard->by_peers(mailbox, env));
  for (const auto& shard : shards) shard->expect_filled();
  env.expect_faults(0);
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a graph replays peer_halo_exchange") {
  const open_mailbox mailbox;
  const gpu_stream stream;
  environment env;
  env.stream = stream.handle();
  const buffer<float> x({1, 3});
  const gpu_graph graph(stream, [&] { require_ok(fo::peer_halo_exchange(env.context(), mailbox, x.matrix(), 1)); });
  CHECK(graph.has_only_kernels_and_fills());
  for (int replay = 0; replay < 5; ++replay) {
    const auto value_of = [&](int rank) { return rank < 0 || rank == world().size() ? 0.0 : 10.0 * replay + rank + 1; };
    const auto own = static_cast<float>(value_of(world().rank()));
    copy_bytes(x.pointer() + 1, &own, sizeof(own));
    graph.replay();
    x.expect_near({value_of(world().rank() - 1), own, value_of(world().rank() + 1)}, 0);
  }
  env.expect_faults(0);
}
#endif

TEST_CASE("a neighbour that is late sets the fault bit, and no rank then takes a stale halo") {
  constexpr fo::peer_halo_exchange_options impatient{0.02F};
  const open_mailbox mailbox;
  const environment env;
  const int rank = world().rank();
  const image_shard<float> first(small_image, 1);
  if (rank == 0) {
    require_ok(first.by_peers(mailbox, env, impatient));
    first.expect_failed();
    // It has given up, and so must neither wait for the whole timeout nor overwrite what rank 1 has yet to read.
    for (std::uint64_t seed = 2; seed < 4; ++seed) {
      const image_shard<float> later(small_image, seed);
      require_ok(later.by_peers(mailbox, env, {86400}));
      later.expect_failed();
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank > 0) {
    require_ok(first.by_peers(mailbox, env));
    first.expect_filled();
    const image_shard<float> second(small_image, 2);
    require_ok(second.by_peers(mailbox, env, rank == 1 ? impatient : fo::peer_halo_exchange_options{}));
    if (rank == 1) second.expect_failed();
    if (rank > 1) second.expect_filled();
  }
  env.expect_faults(rank <= 1 ? fo::fault::peer_exchange_failed : 0);
}

TEST_CASE("neighbours that disagree on the halo get NaN, also without a fault word") {
  const open_mailbox mailbox;
  const image_shard<bf16> shard({{1 + world().rank(), 0, 3, 8}, 1, 1}, 0);
  require_ok(fo::peer_halo_exchange(fo::context{}, mailbox, shard.x.matrix(), shard.halo()));
  shard.expect_failed();
}

TEST_CASE("a mailbox that some rank cannot connect stays closed on all, and can be opened later") {
  const fo::context ctx;
  fo::halo_mailbox mailbox;
  const fo::status result = mailbox.open(ctx, world(), world().rank() == 0 ? 64 : 128);
  check_error(result, fo::status_code::communication_failed, "halo_mailbox::open",
              {world().rank() <= 1 ? "another capacity" : "another rank"});
  CHECK(!mailbox.is_open());
  require_ok(mailbox.close(ctx, world()));
  require_ok(mailbox.open(ctx, world(), 128));
  CHECK(mailbox.is_open());
  require_ok(mailbox.close(ctx, world()));
  CHECK(!mailbox.is_open());
}

TEST_CASE("bad arguments are refused before any exchange") {
  image_shard<float> shard(small_image, 0);
  environment env;
  const auto ranks = counting_communicator();
  check_invalid(shard.exchange(ranks, env, -1), "halo_exchange", {"halo is -1"});
  check_invalid(shard.exchange(ranks, env, shard.x.cols / 3 + 1), "halo_exchange", {"halo is"});
  env.workspace_shortfall = 1;
  check_error(shard.exchange(ranks, env, shard.halo()), fo::status_code::workspace_too_small, "halo_exchange", {});

  fo::halo_mailbox closed;
  check_invalid(closed.open(fo::context{}, ranks, -1), "halo_mailbox::open", {"capacity is -1"});
  check_invalid(shard.by_peers(closed, env), "peer_halo_exchange", {"not open"});
  const index_t bytes = shard.x.rows * shard.halo() * 4;
  check_invalid(shard.by_peers(open_mailbox(bytes - 1), env), "peer_halo_exchange", {"capacity"});
  open_mailbox mailbox(bytes);
  check_invalid(mailbox.open(fo::context{}, ranks, bytes), "halo_mailbox::open", {"open already"});
  check_invalid(shard.by_peers(mailbox, env, {NAN}), "peer_halo_exchange", {"timeout_seconds"});
  const raw_view view = std::exchange(shard.x.view, {nullptr, 2, 96, 96});
  check_invalid(shard.by_peers(mailbox, env), "peer_halo_exchange", {"x is null"});
  shard.x.view = view;
  CHECK(ranks.calls() == 0);
  shard.x.expect_unchanged();
  env.expect_unchanged();

  // No refused call has counted as an exchange.
  require_ok(shard.by_peers(mailbox, env));
  shard.expect_filled();
}

TEST_CASE("a failed collective comes back as a status") {
  const image_shard<float> shard(small_image, 0);
  environment env;
  CHECK(!shard.exchange(failing_communicator(0), env, shard.halo()).ok());
  shard.x.expect_unchanged();
  check_failed_collectives("halo_exchange",
                           [&](const auto& ranks) { return shard.exchange(ranks, env, shard.halo()); });
  check_failed_collectives("halo_mailbox::open", [&](const auto& ranks) {
    fo::halo_mailbox mailbox;
    const fo::status result = mailbox.open(fo::context{}, ranks, 64);
    CHECK(mailbox.is_open() == result.ok());
    require_ok(mailbox.close(fo::context{}, world()));
    return result;
  });
  check_failed_collectives("halo_mailbox::close",
                           [&](const auto& ranks) { return open_mailbox().close(fo::context{}, ranks); });
}

}  // namespace fusedops_test
