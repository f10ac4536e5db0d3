// The outputs whose shapes depend on data, which lie in the session's memory.
#pragma once

#include <vector>

#include "aotpack/call.h"
#include "aotpack/executor.h"

namespace AOTPACK_NAMESPACE {

// It holds those of the latest run. The model's context must be current for every call that is
// given an executor.
class Results {
 public:
  // Empties them for a new run, none of whose tensors may lie in them.
  void start(const Call& call);

  // Takes the bindings to their next stage, and places the outputs whose shapes the measured sizes
  // complete. A size that is out of range or breaks a guard is a fault.
  void bind(const std::vector<int64_t>& sizes, Bindings& bindings, Executor& executor);

  // Valid until the next run.
  aotpack_tensor output(size_t index) const;

 private:
  struct Output {
    Scratch memory;
    std::vector<int64_t> shape;
  };

  void bind_size(int64_t size, std::vector<int64_t>& dims);

  const Entry* entry_ = nullptr;
  size_t known_ = 0;             // of the entry's measured dimensions
  std::vector<Output> outputs_;  // by position; entries share them
};

}  // namespace AOTPACK_NAMESPACE
