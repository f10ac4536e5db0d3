// Runs a model on a caller's tensors, wherever they are.
#pragma once

#include <memory>
#include <vector>

#include "aotpack/call.h"
#include "aotpack/executor.h"
#include "aotpack/results.h"
#include "aotpack/state.h"

namespace AOTPACK_NAMESPACE {

class Session {
 public:
  Session(std::shared_ptr<const Model> model, const Executor::Options& options);

  // The state may be null if the model has none.
  void run(const Call& call, State* state);
  void enqueue(const Call& call, State* state, CUstream stream);
  void check_status();

  // Of the latest run, and only for an output whose shape depends on data.
  aotpack_tensor output(size_t index) const { return results_.output(index); }
  void copy_output(size_t index, void* to, aotpack_memory memory, size_t room);

 private:
  void check_state(const Entry& entry, const State* state) const;
  void bind(const Call& call, bool capturing);
  Address address_of(const Call& call, size_t port, bool capturing);
  void join_capture(const Call& call, CUstream stream);
  void replay(const Call& call, State* state, CUstream stream);
  void replay_stages(const Recording& first, CUstream stream);
  void copy_host_tensors(const Call& call, size_t first, size_t last, CUstream stream);

  const std::shared_ptr<const Model> model_;  // first, so that the device outlives the rest
  Stream stream_;
  std::vector<Scratch> staging_;  // for each port of a call, when it is in host memory
  Bindings bindings_;             // of the latest run
  DeviceMemory default_seed_;     // 0, for runs that give none
  Results results_;
  Executor executor_;  // last, so that its runs end before the rest goes
};

}  // namespace AOTPACK_NAMESPACE
