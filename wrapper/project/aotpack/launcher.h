// Sends a plan's launches to a stream.
#pragma once

#include <vector>

#include "aotpack/model.h"

namespace AOTPACK_NAMESPACE {

// All that the launches of one run depend on, besides the model.
struct Bindings {
  std::vector<int64_t> dims;
  std::vector<Address> ports;  // the inputs, then the outputs
  Address arena = 0;
  Address status = 0;
  uint64_t weights_serial = 0;

  bool operator==(const Bindings& other) const {
    return dims == other.dims && ports == other.ports && arena == other.arena &&
           status == other.status && weights_serial == other.weights_serial;
  }
};

// Returns how many kernels it launched. The model's context must be current, and the stream must
// be capturing.
size_t launch_plan(const Model& model, const Weights& weights, const Bindings& bindings,
                   CUstream stream);

}  // namespace AOTPACK_NAMESPACE
