// Runs entries on device memory, one after another, in one arena.
#pragma once

#include <memory>
#include <vector>

#include "aotpack/graph_cache.h"

namespace AOTPACK_NAMESPACE {

// Device memory that grows on demand.
struct Scratch {
  DeviceMemory memory;
  size_t size = 0;
};

// A run is found or captured, and then replayed between begin and end. The model must outlive the
// executor, and its context must be current for every call that reaches the driver.
class Executor {
 public:
  // As in the C interface, for a session.
  struct Options {
    size_t max_graphs;
    void* workspace;
    size_t workspace_size;
  };

  Executor(const Model& model, const Options& options);
  ~Executor();

  // Takes up the model's current weights. Returns null if the run is yet to be captured with them.
  const Recording* find(const Bindings& bindings);
  // Follows a find that gave null.
  const Recording& capture(const Bindings& bindings);
  const Recording& find_or_capture(const Bindings& bindings) {
    const Recording* found = find(bindings);
    return found ? *found : capture(bindings);
  }
  // Waits for the stream, and reads the sizes that a stage ends by measuring. After the last stage,
  // or a fault, there are none.
  std::vector<int64_t> measure(const Recording& recording, CUstream stream);
  // Follows a measure. The run keeps its weights, and what its arena holds.
  const Recording& next_stage(const Bindings& bindings, CUstream stream);
  uint64_t captures() const { return graphs_.captures(); }

  // Orders the stream after the previous run, which one that carried that run already is.
  void begin(CUstream stream);
  void replay(const Recording& recording, CUstream stream) { recording.replay(stream, status_); }
  void end(CUstream stream);

  // Adds a run's launches to the graph that the caller is capturing. It must have no predicate.
  void join_capture(const Bindings& bindings, CUstream stream);

  // Waits for the runs if the memory has to move.
  Address reserve(Scratch& scratch, size_t bytes);

  bool idle() const { return driver().cuEventQuery(done_.get()) == CUDA_SUCCESS; }
  bool holds_weights() const { return weights_ != nullptr; }
  // Only when no run is under way.
  void release_weights() { weights_.reset(); }

  void report_fault() { status_.report(model_.plan()); }
  void forget_fault() { status_.clear(); }

 private:
  void await_runs();
  Scratch larger_than(size_t size, size_t bytes) const;
  size_t workspace_bytes(const Bindings& bindings) const;
  Address callers_workspace(size_t bytes) const;

  const Model& model_;
  const Options options_;
  StatusWord status_;
  Event done_;  // recorded after each run
  // Those of the runs that may be under way, and those in graphs that the caller has captured.
  std::shared_ptr<const Weights> weights_;
  std::vector<std::shared_ptr<const Weights>> captured_weights_;
  Scratch arena_;
  PinnedMemory sizes_;  // allocated by the first measure
  GraphCache graphs_;
};

}  // namespace AOTPACK_NAMESPACE
