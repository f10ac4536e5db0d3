#include "aotpack/state.h"

#include <algorithm>

#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {

State::State(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  const ContextScope scope(model_->device().context());
  stream_ = make_stream(model_->device(), CU_STREAM_NON_BLOCKING);
  done_ = make_event(model_->device(), CU_EVENT_DISABLE_TIMING);
}

State::State(const State& other) : State(other.model_) {
  const std::lock_guard<std::mutex> lock(other.mutex_);
  if (other.fresh_) return;
  const Device& device = model_->device();
  const ContextScope scope(device.context());
  block_ = Block(device, other.block_.sizes());
  sizes_ = other.sizes_;
  fresh_ = false;
  if (block_.bytes() == 0) return;

  const CUstream stream = stream_.get();
  check(driver().cuStreamWaitEvent(stream, other.done_.get(), 0), "follow the state's runs");
  check(driver().cuMemcpyDtoDAsync_v2(block_.start(), other.block_.start(), block_.bytes(), stream),
        "copy the state");
  check(driver().cuStreamSynchronize(stream), "copy the state");
}

State::~State() {
  const ContextScope scope(model_->device().context(), std::nothrow);
  driver().cuEventSynchronize(done_.get());
}

void State::reset() {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (fresh_) return;
  const ContextScope scope(model_->device().context());
  queue_zeros(block_);
  fresh_ = true;
}

void State::queue_zeros(const Block& block) {
  check(driver().cuStreamWaitEvent(stream_.get(), done_.get(), 0), "follow the state's runs");
  fill_with_zeros(block.start(), block.bytes(), stream_.get());
  check(driver().cuEventRecord(done_.get(), stream_.get()), "clear the state");
}

void State::take_shapes(const Shapes& shapes) {
  std::vector<size_t> bytes;
  const int64_t* shape = shapes.state_sizes().begin();
  for (const aotpack_port& port : shapes.entry().states) {
    bytes.push_back(byte_size(port.dtype, shape, port.rank));
    shape += port.rank;
  }
  if (bytes != block_.sizes()) {
    check(driver().cuEventSynchronize(done_.get()), "finish the state's runs");
    block_ = {};
    Block block(model_->device(), bytes);
    queue_zeros(block);
    block_ = std::move(block);
  }
  sizes_.assign(shapes.state_sizes().begin(), shapes.state_sizes().end());
}

void State::require_shapes(const Shapes& shapes) const {
  const int64_t *have = sizes_.data(), *want = shapes.state_sizes().begin();
  for (const aotpack_port& port : shapes.entry().states) {
    if (!std::equal(have, have + port.rank, want)) {
      refuse(format("state %s has shape %s, but these inputs need %s; reset it, or use another",
                    quote(port.name).c_str(), shape_text(have, port.rank).c_str(),
                    shape_text(want, port.rank).c_str()));
    }
    have += port.rank;
    want += port.rank;
  }
}

State::Lease::Lease(State& state, const Shapes& shapes) : state_(state), lock_(state.mutex_) {
  if (state.fresh_) {
    state.take_shapes(shapes);
  } else {
    state.require_shapes(shapes);
  }
}

void State::Lease::begin(CUstream stream) {
  check(driver().cuStreamWaitEvent(stream, state_.done_.get(), 0), "follow the state's runs");
  state_.fresh_ = false;
}

void State::Lease::end(CUstream stream) {
  check(driver().cuEventRecord(state_.done_.get(), stream), "finish the run");
}

}  // namespace AOTPACK_NAMESPACE
