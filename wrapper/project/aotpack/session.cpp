#include "aotpack/session.h"

#include <algorithm>
#include <optional>

#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {
namespace {

bool is_capturing(CUstream stream) {
  int status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, const Executor::Options& options)
    : model_(std::move(model)), executor_(*model_, options) {
  const ContextScope scope(model_->device().context());
  // A blocking stream, so that a run sees what the caller has just copied on the default one.
  stream_ = make_stream(model_->device(), CU_STREAM_DEFAULT);
  const Span<Entry> entries = model_->plan().entries;
  if (std::any_of(entries.begin(), entries.end(), is_seeded)) {
    default_seed_ = allocate(model_->device(), sizeof(int64_t));
    fill_with_zeros(default_seed_.get(), sizeof(int64_t), stream_.get());
    check(driver().cuStreamSynchronize(stream_.get()), "clear the seed");
  }
}

void Session::run(const Call& call, State* state) {
  check_state(call.entry(), state);
  const ContextScope scope(model_->device().context());
  replay(call, state, stream_.get());
  check(driver().cuStreamSynchronize(stream_.get()), "finish the run");
  executor_.release_weights();
  executor_.report_fault();
}

void Session::enqueue(const Call& call, State* state, CUstream stream) {
  check_state(call.entry(), state);
  const ContextScope scope(model_->device().context());
  if (is_capturing(stream)) {
    join_capture(call, stream);
  } else {
    replay(call, state, stream);
  }
}

void Session::check_status() {
  if (executor_.holds_weights()) {
    const ContextScope scope(model_->device().context());
    if (executor_.idle()) executor_.release_weights();
  }
  executor_.report_fault();
}

void Session::copy_output(size_t index, void* to, aotpack_memory memory, size_t room) {
  const aotpack_tensor from = output(index);
  const size_t bytes = byte_size(from.dtype, from.shape, from.rank);
  if (bytes == 0) return;
  if (!to || room < bytes) refuse(format("output %zu needs room for %zu bytes", index, bytes));
  if (memory != AOTPACK_HOST && memory != AOTPACK_DEVICE)
    refuse("a copy must be in host or device memory");
  const ContextScope scope(model_->device().context());
  const CUstream stream = stream_.get();
  const Address source = reinterpret_cast<Address>(from.data);
  executor_.begin(stream);
  check(memory == AOTPACK_HOST
            ? driver().cuMemcpyDtoHAsync_v2(to, source, bytes, stream)
            : driver().cuMemcpyDtoDAsync_v2(reinterpret_cast<Address>(to), source, bytes, stream),
        "copy an output");
  check(driver().cuStreamSynchronize(stream), "copy an output");
}

void Session::check_state(const Entry& entry, const State* state) const {
  if (state && &state->model() != model_.get()) refuse("the state belongs to another model");
  if (!state && entry.states.size() > 0) {
    refuse(format("entry %s has state: create one for the model, and give it in the run's options",
                  quote(entry.name).c_str()));
  }
}

// Gives every input and output a device address.
void Session::bind(const Call& call, bool capturing) {
  const int64_t* dims = call.shapes().dims();
  bindings_.entry = &call.entry();
  bindings_.dims.assign(dims, dims + call.entry().dims.size());
  if (const Measuring* measuring = call.entry().measuring) {
    for (const aotpack_dim& dim : measuring->dims) bindings_.dims.push_back(dim.typical);
  }
  bindings_.stage = 0;
  bindings_.inputs.clear();
  bindings_.outputs.clear();
  if (staging_.size() < call.size()) staging_.resize(call.size());
  for (size_t i = 0; i < call.size(); ++i) {
    (call.is_input(i) ? bindings_.inputs : bindings_.outputs)
        .push_back(address_of(call, i, capturing));
  }
  bindings_.inputs.resize(call.entry().inputs.size(), default_seed_.get());
}

Address Session::address_of(const Call& call, size_t port, bool capturing) {
  if (call.bytes(port) == 0) return 0;
  if (call[port].memory == AOTPACK_DEVICE) return reinterpret_cast<Address>(call[port].data);
  if (capturing) {
    refuse(call.label(port) + " must be in device memory while the stream is being captured");
  }
  return executor_.reserve(staging_[port], call.bytes(port));
}

void Session::join_capture(const Call& call, CUstream stream) {
  if (model_->variant(call.entry(), call.shapes().dims()).waits) {
    refuse(
        "a run that loops, branches or takes a size from data cannot join a capture: the host "
        "waits for the data");
  }
  if (call.entry().states.size() > 0) {
    refuse(
        "a run with state cannot join a capture: nothing would order the graph with the state's "
        "other runs, resets and copies");
  }
  bind(call, /*capturing=*/true);
  call.check_overlap();
  executor_.join_capture(bindings_, stream);
}

void Session::replay(const Call& call, State* state, CUstream stream) {
  results_.start(call);
  bind(call, /*capturing=*/false);
  std::optional<State::Lease> lease;
  if (call.entry().states.size() > 0) {
    bindings_.states = lease.emplace(*state, call.shapes()).addresses();
  }
  const Recording* recording = executor_.find(bindings_);
  if (!recording) {
    call.check_overlap();  // bindings that are in the cache have passed it
    recording = &executor_.capture(bindings_);
  }
  executor_.begin(stream);
  try {
    if (lease) lease->begin(stream);
    copy_host_tensors(call, 0, call.input_count(), stream);
    replay_stages(*recording, stream);
    copy_host_tensors(call, call.input_count(), call.size(), stream);
    if (lease) lease->end(stream);
    executor_.end(stream);
  } catch (...) {
    // The caller may free the tensors as soon as it hears of the failure.
    driver().cuStreamSynchronize(stream);
    throw;
  }
}

void Session::replay_stages(const Recording& first, CUstream stream) {
  for (const Recording* stage = &first;; stage = &executor_.next_stage(bindings_, stream)) {
    executor_.replay(*stage, stream);
    const std::vector<int64_t> sizes = executor_.measure(*stage, stream);
    if (sizes.empty()) return;
    results_.bind(sizes, bindings_, executor_);
  }
}

// Copies the host tensors among ports [first, last): inputs to the device, outputs from it.
void Session::copy_host_tensors(const Call& call, size_t first, size_t last, CUstream stream) {
  for (size_t i = first; i < last; ++i) {
    if (call.bytes(i) == 0 || call[i].memory != AOTPACK_HOST) continue;
    const Address staged = staging_[i].memory.get();
    check(call.is_input(i)
              ? driver().cuMemcpyHtoDAsync_v2(staged, call[i].data, call.bytes(i), stream)
              : driver().cuMemcpyDtoHAsync_v2(call[i].data, staged, call.bytes(i), stream),
          "copy", call.port(i).name);
  }
}

}  // namespace AOTPACK_NAMESPACE
