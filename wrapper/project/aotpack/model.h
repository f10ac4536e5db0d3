// A plan's kernels and weights on one device.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "aotpack/weights.h"

namespace AOTPACK_NAMESPACE {

// Safe to share between threads.
class Model {
 public:
  // As in the C interface.
  struct Options {
    int device;
    void* context;
    const char* package;
  };

  Model(const Plan& plan, const Options& options);

  const Plan& plan() const { return plan_; }
  const Device& device() const { return device_; }
  const char* device_name() const { return device_.name(); }
  const char* architecture() const { return plan_.architectures[architecture_].name; }
  int sm_count() const { return sm_count_; }

  // A run holds on to the weights that it started with, so a swap never has to wait for one.
  std::shared_ptr<const Weights> weights() const;
  void swap_weights(const char* package);

  Variant variant(const Entry& entry, const int64_t* dims, size_t stage = 0) const {
    Variant variant = entry.choose_variant(architecture_, dims);
    while (stage-- > 0) variant = *variant.next;
    return variant;
  }
  size_t workspace_bytes(const Entry& entry, const int64_t* dims, size_t stage = 0) const {
    return variant(entry, dims, stage).workspace_bytes(dims);
  }

  // Returns a kernel's function, opted in to so much dynamic shared memory.
  CUfunction function(size_t kernel, int64_t shared_bytes) const;

 private:
  struct Kernel {
    Module module;
    CUfunction function = nullptr;
    // Only ever raised, since the graphs of other sessions rely on it.
    mutable int64_t shared_limit = 0;
  };

  void load_kernel(size_t index);

  const Plan& plan_;
  const Device device_;
  const size_t architecture_;
  const int sm_count_;
  std::vector<Kernel> kernels_;
  std::shared_ptr<const Weights> weights_;
  mutable std::mutex mutex_;  // for weights_ and the kernels' limits
};

}  // namespace AOTPACK_NAMESPACE
