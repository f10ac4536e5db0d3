// The recordings of the runs that were made most recently. aotpack's Go runtime has the same
// policy.
#pragma once

#include <list>

#include "aotpack/recording.h"

namespace AOTPACK_NAMESPACE {

// The model's context must be current for every call.
class GraphCache {
 public:
  explicit GraphCache(size_t capacity) : capacity_(capacity) {}

  // Returns null if this run has no recording.
  const Recording* find(const Weights& weights, const Bindings& bindings);

  // Captures a run, in place of another if the cache is full.
  const Recording& add(const Resources& resources, const Bindings& bindings);

  // The arena is no part of the key, so it must not move without this.
  void clear() { runs_.clear(); }

  uint64_t captures() const { return captures_; }

 private:
  struct CachedRun {
    Bindings bindings;
    uint64_t weights_serial;
    Variant variant;
    Recording recording;

    bool has_steps_of(const Entry* entry, const Variant& other) const {
      return bindings.entry == entry && variant.launch == other.launch;
    }
  };

  std::list<CachedRun>::iterator victim_for(const Entry* entry, const Variant& variant);

  const size_t capacity_;
  Stream capture_stream_;
  std::list<CachedRun> runs_;  // most recently used first
  uint64_t captures_ = 0;
};

}  // namespace AOTPACK_NAMESPACE
