#include "aotpack/executor.h"

#include <algorithm>

namespace AOTPACK_NAMESPACE {
namespace {

constexpr size_t kDefaultMaxGraphs = 32;
constexpr size_t kArenaAlignment = 256;

size_t most_measured(const Plan& plan) {
  size_t most = 0;
  for (const Entry& entry : plan.entries) {
    if (entry.measuring) most = std::max(most, entry.measuring->dims.size());
  }
  return most;
}

}  // namespace

Executor::Executor(const Model& model, const Options& options)
    : model_(model),
      options_(options),
      status_(model.device()),
      graphs_(options.max_graphs ? options.max_graphs : kDefaultMaxGraphs) {
  if (reinterpret_cast<Address>(options.workspace) % kArenaAlignment != 0) {
    refuse(format("the workspace is not %zu-byte aligned", kArenaAlignment));
  }
  const ContextScope scope(model.device().context());
  done_ = make_event(model.device(), CU_EVENT_DISABLE_TIMING);
}

Executor::~Executor() {
  const ContextScope scope(model_.device().context(), std::nothrow);
  driver().cuEventSynchronize(done_.get());
}

const Recording* Executor::find(const Bindings& bindings) {
  std::shared_ptr<const Weights> current = model_.weights();
  if (weights_ && weights_ != current) await_runs();
  weights_ = std::move(current);
  return graphs_.find(*weights_, bindings);
}

const Recording& Executor::capture(const Bindings& bindings) {
  const size_t bytes = workspace_bytes(bindings);
  if (!options_.workspace && bytes > arena_.size) graphs_.clear();
  const Address arena = options_.workspace ? callers_workspace(bytes) : reserve(arena_, bytes);
  return graphs_.add({model_, *weights_, arena, status_.address()}, bindings);
}

std::vector<int64_t> Executor::measure(const Recording& recording, CUstream stream) {
  const std::vector<Address>& addresses = recording.sizes();
  if (addresses.empty()) return {};
  if (!sizes_.get()) {
    sizes_ = allocate_pinned(model_.device(), most_measured(model_.plan()) * sizeof(int64_t));
  }
  int64_t* const sizes = static_cast<int64_t*>(sizes_.get());
  for (size_t i = 0; i < addresses.size(); ++i) {
    check(driver().cuMemcpyDtoHAsync_v2(sizes + i, addresses[i], sizeof *sizes, stream),
          "copy a size");
  }
  check(driver().cuStreamSynchronize(stream), "wait for a size");
  return {sizes, sizes + (status_.faulted() ? 0 : addresses.size())};
}

const Recording& Executor::next_stage(const Bindings& bindings, CUstream stream) {
  if (const Recording* found = graphs_.find(*weights_, bindings)) return *found;
  if (const size_t bytes = workspace_bytes(bindings); !options_.workspace && bytes > arena_.size) {
    Scratch larger = larger_than(arena_.size, bytes);
    check(driver().cuMemcpyDtoDAsync_v2(larger.memory.get(), arena_.memory.get(), arena_.size,
                                        stream),
          "move the workspace");
    check(driver().cuStreamSynchronize(stream), "move the workspace");
    graphs_.clear();
    arena_ = std::move(larger);
  }
  return capture(bindings);
}

void Executor::begin(CUstream stream) {
  check(driver().cuStreamWaitEvent(stream, done_.get(), 0), "follow the previous run");
}

void Executor::end(CUstream stream) {
  check(driver().cuEventRecord(done_.get(), stream), "finish the run");
}

void Executor::join_capture(const Bindings& bindings, CUstream stream) {
  // The executor's own arena moves when it grows, which would leave the caller's graph dangling.
  const size_t bytes = workspace_bytes(bindings);
  if (!options_.workspace && bytes > 0) {
    refuse(format("to be captured, the session needs the caller's workspace, of %zu bytes", bytes));
  }
  const Address arena = callers_workspace(bytes);
  const std::shared_ptr<const Weights> current = model_.weights();
  if (captured_weights_.empty() || captured_weights_.back() != current) {
    captured_weights_.push_back(current);
  }
  Launcher({model_, *current, arena, status_.address()}, bindings, stream).launch_all();
}

Address Executor::reserve(Scratch& scratch, size_t bytes) {
  if (bytes > scratch.size) {
    await_runs();
    const size_t size = scratch.size;
    scratch = {};
    scratch = larger_than(size, bytes);
  }
  return scratch.memory.get();
}

// Headroom keeps a sequence that lengthens at every step from reallocating at every step.
Scratch Executor::larger_than(size_t size, size_t bytes) const {
  size = std::max(bytes, size + size / 4);
  return {allocate(model_.device(), size), size};
}

void Executor::await_runs() {
  check(driver().cuEventSynchronize(done_.get()), "finish the previous run");
}

size_t Executor::workspace_bytes(const Bindings& bindings) const {
  return model_.workspace_bytes(*bindings.entry, bindings.dims.data(), bindings.stage);
}

Address Executor::callers_workspace(size_t bytes) const {
  if (bytes > options_.workspace_size) {
    refuse(format("the workspace has %zu bytes, but these shapes need %zu", options_.workspace_size,
                  bytes));
  }
  return reinterpret_cast<Address>(options_.workspace);
}

}  // namespace AOTPACK_NAMESPACE
