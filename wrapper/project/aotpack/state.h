// The tensors that a model keeps on the device from one run to the next.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "aotpack/block.h"
#include "aotpack/model.h"
#include "aotpack/shapes.h"

namespace AOTPACK_NAMESPACE {

// Safe to share between threads. Whatever uses the memory follows the use that was queued last.
class State {
 public:
  // A run's hold on the state, for as long as it takes to queue it. The context must be current.
  class Lease {
   public:
    // Refuses shapes other than those that the state has taken.
    Lease(State& state, const Shapes& shapes);

    const std::vector<Address>& addresses() const { return state_.block_.addresses(); }

    // These go around the run. Until begin, a fresh state stays fresh.
    void begin(CUstream stream);
    void end(CUstream stream);

   private:
    State& state_;
    const std::lock_guard<std::mutex> lock_;
  };

  explicit State(std::shared_ptr<const Model> model);
  State(const State& other);
  ~State();

  const Model& model() const { return *model_; }

  // Queues the zeroing. The memory stays, so that the graphs over it serve again.
  void reset();

 private:
  void queue_zeros(const Block& block);
  void take_shapes(const Shapes& shapes);
  void require_shapes(const Shapes& shapes) const;

  const std::shared_ptr<const Model> model_;  // first, so that the device outlives the rest
  mutable std::mutex mutex_;
  Stream stream_;
  Event done_;  // recorded after each use of the block
  Block block_;
  std::vector<int64_t> sizes_;  // the shapes, end to end
  bool fresh_ = true;           // the block is zeros, and may take other shapes
};

}  // namespace AOTPACK_NAMESPACE
