#include "aotpack/graph_cache.h"

namespace AOTPACK_NAMESPACE {

const Recording* GraphCache::find(const Weights& weights, const Bindings& bindings) {
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    if (run->weights_serial == weights.serial() && run->bindings == bindings) {
      runs_.splice(runs_.begin(), runs_, run);
      return &run->recording;
    }
  }
  return nullptr;
}

const Recording& GraphCache::add(const Resources& resources, const Bindings& bindings) {
  // A private non-blocking stream leaves other threads free to use the default one.
  if (!capture_stream_.get()) {
    capture_stream_ = make_stream(resources.model.device(), CU_STREAM_NON_BLOCKING);
  }
  const Variant variant =
      resources.model.variant(*bindings.entry, bindings.dims.data(), bindings.stage);
  Recording spare, unfit;  // what is left of either is destroyed last
  if (runs_.size() == capacity_) {
    const auto victim = victim_for(bindings.entry, variant);
    (victim->has_steps_of(bindings.entry, variant) ? spare : unfit) = std::move(victim->recording);
    runs_.erase(victim);
  }
  runs_.push_front({bindings, resources.weights.serial(), variant,
                    Recording(resources, bindings, capture_stream_.get(), spare)});
  ++captures_;
  return runs_.front().recording;
}

// A run with the same steps has graphs to update. The newer half of the cache is safe, so that a
// few hot shapes cannot keep evicting each other.
auto GraphCache::victim_for(const Entry* entry, const Variant& variant)
    -> std::list<CachedRun>::iterator {
  auto run = runs_.end();
  for (size_t i = 0; i < (capacity_ + 1) / 2; ++i) {
    if ((--run)->has_steps_of(entry, variant)) return run;
  }
  return std::prev(runs_.end());
}

}  // namespace AOTPACK_NAMESPACE
