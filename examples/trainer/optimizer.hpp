// AdamW with clipping. The step, the learning rate and the gradient norm never leave the device.
//
// A process alone keeps all masters and moments. Ranks keep a piece each, and exchange buckets in a second stream.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include <fusedops/dist/sharded_adam.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/optim/adamw.hpp>

#include "checkpoint.hpp"
#include "options.hpp"
#include "parameters.hpp"
#include "random.hpp"
#include "ranks.hpp"

namespace trainer {

/// The learning rate rises in a straight line to its peak, then falls along half a cosine.
struct set_learning_rate {
  float peak;
  float last;
  std::int64_t warmup;
  std::int64_t steps;
  const std::int64_t* step;
  float* lr;

  FUSEDOPS_DEVICE void operator()(index_t /*index*/) const {
    if (*step < warmup) {
      *lr = peak * static_cast<float>(*step + 1) / static_cast<float>(warmup + 1);
    } else {
      const float progress = static_cast<float>(*step - warmup) / static_cast<float>(steps - warmup);
      *lr = last + ((peak - last) * (1 + cosf(pi * progress)) / 2);
    }
  }
};

struct draw_weight {
  float* master;
  float mean;
  float deviation;
  random_sequence random;
  index_t first;

  FUSEDOPS_DEVICE void operator()(index_t i) const { master[i] = mean + (deviation * random.normal(first + i)); }
};

struct round_weight {
  const float* master;
  bf16* value;

  FUSEDOPS_DEVICE void operator()(index_t i) const { value[i] = bf16(master[i]); }
};

class optimizer {
 public:
  static constexpr double max_grad_norm = 1;

  /// Gives the parameters their initial values, which do not depend on the number of ranks.
  optimizer(device& dev, const ranks& all, const parameter_set& parameters, const options& chosen)
      : dev_(&dev),
        ranks_(&all),
        link_(all.link()),
        parameters_(&parameters),
        beta1_(chosen.beta1),
        beta2_(chosen.beta2),
        counters_(dev.zeros<std::int64_t>(2)),
        schedule_{static_cast<float>(chosen.lr), static_cast<float>(chosen.min_lr), chosen.warmup, chosen.steps, step(),
                  dev.zeros<float>(1).data},
        weight_decays_(dev.zeros<float>(2)),
        groups_(dev.zeros<std::int32_t>(static_cast<index_t>(parameters.all().size()))) {
    if (link_ != nullptr) {
      make_shard(dev);
    } else {
      make_lists(dev);
    }
    const random_sequence random(chosen.seed, random_sequence::use::weights);
    std::vector<std::int32_t> groups;
    for (const piece& each : pieces_) {
      groups.push_back(each.of.decays ? 1 : 0);
      dev.for_each("draw_weight", each.master.size,
                   draw_weight{each.master.data, each.of.mean, each.of.deviation, random, each.first});
    }
    dev.upload(groups, groups_);
    dev.upload({0, static_cast<float>(chosen.weight_decay)}, weight_decays_);
    round_masters();
  }

  /// On the device: the number of updates so far.
  [[nodiscard]] const std::int64_t* step() const { return counters_.data + 1; }

  /// On the device: 0 and the step, which a `random_key` adds to its seed and its offset.
  [[nodiscard]] const std::uint64_t* key_increments() const { return reinterpret_cast<std::uint64_t*>(counters_.data); }

  /// Starts a step. The other ranks' weights arrive during its forward pass, and its gradients leave during backward.
  [[nodiscard]] bucket_hooks start_exchange() {
    if (link_ == nullptr) return {[](std::size_t /*bucket*/) {}, [](std::size_t /*bucket*/) {}};
    check(fo::gather_parameters(dev_->ctx(), *link_, shard_));
    return {[this](std::size_t bucket) { check(fo::await_parameters(dev_->ctx(), shard_, static_cast<int>(bucket))); },
            [this](std::size_t bucket) {
              check(fo::reduce_gradients(dev_->ctx(), *link_, shard_, static_cast<int>(bucket)));
            }};
  }

  void update() {
    dev_->for_each("set_learning_rate", 1, schedule_);
    fo::adamw_options rule{.lr = fo::on_device(schedule_.lr),
                           .beta1 = beta1_,
                           .beta2 = beta2_,
                           .weight_decay = fo::per_group(weight_decays_),
                           .control = {.max_grad_norm = max_grad_norm, .groups = groups_}};
    if (link_ != nullptr) return check(fo::sharded_adamw(dev_->ctx(), *link_, shard_, counters_.data + 1, rule));
    rule.control.grad_norm = grad_norm_;
    check(fo::l2_norm(dev_->ctx(), lists_.grads, grad_norm_));
    check(fo::adamw(dev_->ctx(), lists_.grads, fo::with_master(lists_.values, lists_.masters), lists_.first_moments,
                    lists_.second_moments, counters_.data + 1, rule));
  }

  /// Brings the parameters up to date when no next step does.
  void gather_weights() {
    if (link_ == nullptr) return;
    check(fo::gather_parameters(dev_->ctx(), *link_, shard_));
    check(fo::await_parameters(dev_->ctx(), shard_));
  }

  // All ranks call these together, and only the first gets the whole arrays: one parameter after another.

  [[nodiscard]] std::vector<float> weights() const { return download(&piece::master); }

  [[nodiscard]] checkpoint save(const std::string& settings, const loss_curve& curve) const {
    return {settings, curve, weights(), download(&piece::first_moment), download(&piece::second_moment)};
  }

  void restore(const checkpoint& saved) {
    upload(saved.weights, &piece::master);
    upload(saved.first_moments, &piece::first_moment);
    upload(saved.second_moments, &piece::second_moment);
    dev_->upload({0, saved.curve.steps()}, counters_);
    round_masters();
  }

 private:
  /// What this rank keeps of a parameter.
  struct piece {
    parameter of;
    index_t first;  ///< counted through all parameters
    fo::vector_view<float> master;
    fo::vector_view<float> first_moment;
    fo::vector_view<float> second_moment;
  };
  using array = fo::vector_view<float> piece::*;

  /// All parameters, listed so that one launch covers them.
  struct lists {
    fo::tensor_list<bf16> values;
    fo::tensor_list<float> masters;
    fo::tensor_list<float> grads;
    fo::tensor_list<float> first_moments;
    fo::tensor_list<float> second_moments;
  };

  template <class T>
  static fo::tensor_list<T> make_list(device& dev, const std::vector<fo::vector_view<T>>& tensors) {
    const std::size_t table_bytes = fo::tensor_list_bytes(tensors.size());
    char* table = dev.zeros<char>(static_cast<index_t>(table_bytes)).data;
    fo::tensor_list<T> list;
    check(fo::make_tensor_list(dev.ctx(), tensors.data(), tensors.size(), table, table_bytes, list));
    return list;
  }

  void make_lists(device& dev) {
    std::vector<fo::vector_view<bf16>> values;
    for (const parameter& each : parameters_->all()) {
      const index_t size = values.emplace_back(flat(each.value)).size;
      pieces_.push_back({each, each.first, dev.zeros<float>(size), dev.zeros<float>(size), dev.zeros<float>(size)});
    }
    const auto list_of = [&](array member) {
      std::vector<fo::vector_view<float>> tensors;
      tensors.reserve(pieces_.size());
      for (const piece& each : pieces_) tensors.push_back(each.*member);
      return make_list(dev, tensors);
    };
    lists_ = {make_list(dev, values), list_of(&piece::master), make_list(dev, parameters_->grads()),
              list_of(&piece::first_moment), list_of(&piece::second_moment)};
    grad_norm_ = dev.zeros<float>(1).data;
    dev.reserve_workspace(fo::l2_norm_workspace_bytes(dev.ctx(), lists_.grads, grad_norm_));
  }

  void make_shard(device& dev) {
    std::vector<fo::sharded_tensor<bf16, float>> tensors;
    for (const parameter& each : parameters_->all())
      tensors.push_back({flat(each.value), flat(each.grad), each.bucket});
    bucket_stream_ = runtime::create_stream();
    const fo::optimizer_shard_options how{.stream = static_cast<fo::stream_t>(bucket_stream_.get())};
    const std::size_t bytes = fo::optimizer_shard_bytes(*link_, tensors.data(), tensors.size(), shard_, how);
    char* storage = dev.zeros<char>(static_cast<index_t>(bytes)).data;
    check(fo::make_optimizer_shard(dev.ctx(), *link_, tensors.data(), tensors.size(), storage, bytes, shard_, how));
    for (const parameter& each : parameters_->all()) {
      const fo::optimizer_piece own = shard_.piece(static_cast<int>(pieces_.size()));
      pieces_.push_back({each, each.first + own.first, own.master, own.states[0], own.states[1]});
    }
  }

  void round_masters() {
    if (link_ != nullptr) return gather_weights();
    for (const piece& each : pieces_) {
      dev_->for_each("round_weight", each.master.size, round_weight{each.master.data, each.of.value.data});
    }
  }

  [[nodiscard]] std::vector<float> download(array member) const {
    std::vector<float> whole(static_cast<std::size_t>(parameters_->elements()));
    for (const piece& each : pieces_) dev_->download(each.*member, whole.data() + each.first);
    return ranks_->merged(std::move(whole));
  }

  void upload(const std::vector<float>& whole, array member) const {
    for (const piece& each : pieces_) dev_->upload(whole.data() + each.first, each.*member);
  }

  const device* dev_;
  const ranks* ranks_;
  const communicator* link_;
  const parameter_set* parameters_;
  double beta1_;
  double beta2_;
  fo::vector_view<std::int64_t> counters_;  ///< 0, and the step
  set_learning_rate schedule_;
  fo::vector_view<float> weight_decays_;  ///< of the two parameter groups
  fo::vector_view<std::int32_t> groups_;
  std::vector<piece> pieces_;

  // Of a process alone.
  lists lists_;
  float* grad_norm_ = nullptr;

  // Of a rank.
  runtime::owner bucket_stream_;
  fo::optimizer_shard<bf16, float> shard_;
};

}  // namespace trainer
