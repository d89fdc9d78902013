// One call of an op across ranks. Its collectives are like its launches: after the first error they do nothing.
//
// An op declares all that it uses before its first collective, so that a bad argument leaves nothing half done.
#pragma once

#include "../../arch/call.hpp"
#include "wire.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class Communicator>
class rank_call : public call<Arch> {
 public:
  rank_call(const basic_context<Arch>& ctx, const Communicator& ranks, const char* op, int pack_size)
      : call<Arch>(ctx, op, pack_size), ranks_(ranks) {
    this->require(rank() >= 0 && rank() < size(), "the communicator has the rank %d of %d", rank(), size());
  }

  [[nodiscard]] int rank() const { return ranks_.rank(); }
  [[nodiscard]] int size() const { return ranks_.size(); }

  /// Runs `step()`, which returns a status, and reports its error as this op's.
  template <class Step>
  void run(Step step) {
    if (!this->ready()) return;
    const status result = step();
    if (!result.ok()) this->fail(result.code(), "%s", result.message());
  }

  template <class T>
  void all_reduce(vector_view<T> values, reduce_op how = reduce_op::sum) {
    run([&] { return ranks_.all_reduce(stream(), values.data, values.size, wire_type_of<T>(), how); });
  }

  template <class T>
  void reduce_scatter(const T* all, vector_view<T> own) {
    run([&] { return ranks_.reduce_scatter(stream(), all, own.data, own.size, wire_type_of<T>()); });
  }

  template <class T>
  void all_gather(vector_view<T> own, std::remove_const_t<T>* all) {
    run([&] { return ranks_.all_gather(stream(), own.data, all, own.size * bytes_of<T>); });
  }

  template <class TransferAt>
  void exchange(int count, TransferAt transfer_at) {
    run([&] { return ranks_.exchange(stream(), count, transfer_at); });
  }

 private:
  [[nodiscard]] stream_t stream() const { return this->context().stream(); }

  const Communicator& ranks_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
