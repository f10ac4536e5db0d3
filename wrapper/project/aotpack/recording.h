// A stage of a run as CUDA graphs: one for each stretch of launches between predicates.
#pragma once

#include <vector>

#include "aotpack/launcher.h"
#include "aotpack/status_word.h"

namespace AOTPACK_NAMESPACE {

// The model's context must be current for every call.
class Recording {
 public:
  Recording() = default;

  // Captures a run on an idle stream. Where a graph of spare has the same kernels as the one in
  // its place, it is taken and updated, which costs much less than instantiating another.
  Recording(const Resources& resources, const Bindings& bindings, CUstream stream,
            Recording& spare);

  // Waits for the stream at each predicate, and ends there if a kernel has reported a fault.
  void replay(CUstream stream, StatusWord& status) const { replay(steps_, stream, status); }

  // Where the sizes lie that the stage ends by measuring.
  const std::vector<Address>& sizes() const { return sizes_; }

 private:
  class Recorder;

  struct Segment {
    GraphExec graph;
    std::vector<size_t> kernels;
  };

  struct Step {
    enum Kind { kSegment, kLoop, kBranch };

    Kind kind = kSegment;
    size_t segment = 0;
    Address predicate = 0;
    int64_t trips = 0;
    std::vector<Step> body, otherwise;
  };

  // Reports whether the run goes on.
  bool replay(const std::vector<Step>& steps, CUstream stream, StatusWord& status) const;

  std::vector<Segment> segments_;  // in the plan's order
  std::vector<Step> steps_;
  std::vector<Address> sizes_;
};

}  // namespace AOTPACK_NAMESPACE
