// What the client's scenarios share.
#pragma once

#include <lookup.hpp>

#include "../support.h"

using aotpack::lookup::Error;
using aotpack::lookup::Model;
using aotpack::lookup::Session;
using aotpack::lookup::Tensor;
using aotpack::lookup::Tensors;

// The folders of packages: the linked one, one with other weights, and two that must be refused.
struct Packages {
  std::string first, second, damaged, foreign;
};

void test_calls(const Packages& packages);
void test_failures(const Packages& packages);
void test_stress(const Packages& packages, int runs, int loads);

// One request, as in wrappertest.Lookup.
struct Query {
  static constexpr int64_t kRows = 9000, kWidth = 64;

  Query(int64_t count, int64_t seed) : ids(count), y(count * kWidth, -1) {
    for (int64_t i = 0; i < count; ++i) ids[i] = (seed * 7919 + i * 613) % kRows;
  }

  int64_t count() const { return static_cast<int64_t>(ids.size()); }
  Tensors inputs() const { return {Tensor::host(AOTPACK_INT64, {count()}, ids.data())}; }
  Tensors outputs() { return {Tensor::host(AOTPACK_FLOAT32, {count(), kWidth}, y.data())}; }

  // Reports whether all of y comes from that version of the weights.
  bool answered_by(int version) const {
    for (int64_t i = 0; i < count() * kWidth; ++i) {
      const int64_t row = ids[i / kWidth], column = i % kWidth;
      if (y[i] != version * (row + column) + 2 * (column + version - 1)) return false;
    }
    return true;
  }

  Query& run(Session& session) {
    session.run(inputs(), outputs());
    return *this;
  }

  std::vector<int64_t> ids;
  std::vector<float> y;
};

// A query with copies in device memory. The device's context must be current.
struct DeviceQuery {
  DeviceQuery(const cu::Device& device, int64_t count, int64_t seed)
      : host(count, seed),
        ids(cu::allocate(device, count * sizeof(int64_t))),
        y(cu::allocate(device, host.y.size() * sizeof(float))) {}

  Tensors inputs() const { return {Tensor::device(AOTPACK_INT64, {host.count()}, pointer(ids))}; }
  Tensors outputs() const {
    return {Tensor::device(AOTPACK_FLOAT32, {host.count(), Query::kWidth}, pointer(y))};
  }

  void upload(cu::CUstream stream) {
    ok(cu::driver().cuMemcpyHtoDAsync_v2(ids.get(), host.ids.data(),
                                         host.ids.size() * sizeof(int64_t), stream));
  }

  void enqueue(Session& session, cu::CUstream stream) {
    upload(stream);
    session.enqueue(inputs(), outputs(), stream);
  }

  const Query& download(cu::CUstream stream) {
    ok(cu::driver().cuMemcpyDtoHAsync_v2(host.y.data(), y.get(), host.y.size() * sizeof(float),
                                         stream));
    ok(cu::driver().cuStreamSynchronize(stream));
    return host;
  }

  Query host;
  cu::DeviceMemory ids, y;
};
