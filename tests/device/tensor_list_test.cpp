// Building a list of tensors. The suites of the ops on lists test what the table then holds.
#include <fusedops/device/tensor_list/tensor_list.hpp>

#include "support/statuses.hpp"
#include "support/tensor.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {
namespace {

constexpr const char* op = "make_tensor_list";

struct list_fixture {
  buffer<float> memory{{1, 64}, {1}};
  buffer<std::uint8_t> storage{{1, static_cast<index_t>(fo::tensor_list_bytes(3))}, {}, {3}};
  float* data = memory.pointer();

  template <class T>
  fo::status build(const std::vector<fo::vector_view<T>>& tensors, fo::tensor_list<T>& list) const {
    return fo::make_tensor_list(fo::context(), tensors.data(), tensors.size(), storage.pointer(), storage.size(), list);
  }

  void check_refused(const std::vector<fo::vector_view<float>>& tensors, const std::string& mention,
                     fo::status_code code = fo::status_code::invalid_argument) const {
    fo::tensor_list<float> list;
    check_error(build(tensors, list), code, op, {mention});
    CHECK(list.count() == 0);
    storage.expect_unchanged();
  }
};

}  // namespace

TEST_CASE_FIXTURE(list_fixture, "tensors may touch, come in any order, and be empty") {
  fo::tensor_list<float> list;
  require_ok(build<float>({{data + 5, 7}, {nullptr, 0}, {data, 5}}, list));
  CHECK(list.count() == 3);
  CHECK(list.elements() == 12);
  storage.expect_guards_intact();
  memory.expect_unchanged();
}

TEST_CASE_FIXTURE(list_fixture, "only tensors that are never written may overlap") {
  check_refused({{data, 8}, {data + 32, 8}, {data + 7, 2}}, "tensor 2 overlaps tensor 0");
  check_refused({{data + 8, 1}, {data, 64}}, "tensor 1 overlaps tensor 0");
  fo::tensor_list<const float> list;
  require_ok(build<const float>({{data, 8}, {data, 8}}, list));
  CHECK(list.elements() == 16);
}

TEST_CASE_FIXTURE(list_fixture, "a bad tensor is refused by its number") {
  check_refused({{data, 8}, {nullptr, 4}}, "tensor 1 is null");
  check_refused({{data, -1}}, "tensor 0 has the size -1");
  check_refused({{reinterpret_cast<float*>(memory.view.data + 2), 1}}, "not aligned");
  check_refused({{reinterpret_cast<float*>(storage.pointer() + 1), 1}}, "tensor 0 overlaps storage");
#if !defined(FUSEDOPS_HOST)
  float on_host = 0;
  if (!device_reads_pageable_memory()) check_refused({{&on_host, 1}}, "tensor 0", fo::status_code::wrong_device);
#endif
}

TEST_CASE_FIXTURE(list_fixture, "storage that is short or null is refused, and the list keeps what it was") {
  const fo::vector_view<float> tensors[] = {{data, 1}, {data + 1, 1}, {data + 2, 1}};
  const fo::context ctx;
  fo::tensor_list<float> list;
  require_ok(fo::make_tensor_list(ctx, tensors, 1, storage.pointer(), storage.size(), list));
  storage.restore();
  check_invalid(fo::make_tensor_list(ctx, tensors, 3, storage.pointer(), storage.size() - 1, list), op,
                {std::to_string(storage.size() - 1), std::to_string(storage.size())});
  check_invalid(fo::make_tensor_list(ctx, tensors, 3, nullptr, storage.size(), list), op, {"storage is null"});
  const fo::vector_view<float>* no_tensors = nullptr;
  check_invalid(fo::make_tensor_list(ctx, no_tensors, 3, storage.pointer(), storage.size(), list), op,
                {"tensors is null"});
  CHECK(list.count() == 1);
  storage.expect_unchanged();
}

}  // namespace fusedops_test
