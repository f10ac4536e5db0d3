#include "aotpack/results.h"

#include <cinttypes>

#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {

void Results::start(const Call& call) {
  if (!call.entry().measuring) {
    entry_ = nullptr;
    return;
  }
  for (size_t i = 0; i < call.size(); ++i) {
    if (call.bytes(i) == 0 || call[i].memory != AOTPACK_DEVICE) continue;
    for (const Output& output : outputs_) {
      if (reinterpret_cast<Address>(call[i].data) - output.memory.memory.get() <
          output.memory.size) {
        refuse(call.label(i) +
               " lies in an earlier output of this session, which the run overwrites");
      }
    }
  }
  entry_ = &call.entry();
  known_ = 0;
  if (outputs_.size() < entry_->outputs.size()) outputs_.resize(entry_->outputs.size());
  for (size_t i = 0; i < entry_->outputs.size(); ++i) {
    outputs_[i].shape.assign(entry_->outputs[i].rank, 0);
  }
}

void Results::bind(const std::vector<int64_t>& sizes, Bindings& bindings, Executor& executor) {
  const size_t known_before = known_;
  for (const int64_t size : sizes) bind_size(size, bindings.dims);
  ++bindings.stage;

  std::vector<int64_t> shapes(total_rank(entry_->outputs));
  ShapeWriter writer(shapes.data());
  entry_->measuring->output_shapes(writer, bindings.dims.data());
  const int64_t* shape = shapes.data();
  for (size_t i = 0; i < entry_->outputs.size(); shape += entry_->outputs[i++].rank) {
    const aotpack_port& port = entry_->outputs[i];
    const size_t needs = entry_->measuring->output_needs[i];
    if (needs <= known_before || needs > known_) continue;
    Output& output = outputs_[i];
    bindings.outputs[i] = executor.reserve(output.memory, byte_size(port.dtype, shape, port.rank));
    output.shape.assign(shape, shape + port.rank);
  }
}

// The range comes first: only within it is the plan's arithmetic free of overflow.
void Results::bind_size(int64_t size, std::vector<int64_t>& dims) {
  const aotpack_dim& dim = entry_->measuring->dims[known_];
  if (size < dim.min || size > dim.max) {
    throw Error(AOTPACK_ERROR_FAULT,
                format("dimension %s is %" PRId64 ", outside its range of %" PRId64 " to %" PRId64,
                       quote(dim.name).c_str(), size, dim.min, dim.max));
  }
  dims[entry_->dims.size() + known_++] = size;
  if (const char* rule = entry_->measuring->broken_guard(known_, dims.data())) {
    throw Error(AOTPACK_ERROR_FAULT,
                format("%s (%s)", rule, dims_text(*entry_, dims.data(), known_).c_str()));
  }
}

aotpack_tensor Results::output(size_t index) const {
  if (!entry_ || index >= entry_->outputs.size() || !entry_->depends_on_data(index)) {
    refuse(format("the session's latest run has no output %zu whose shape depends on data", index));
  }
  const Output& output = outputs_[index];
  return {reinterpret_cast<void*>(output.memory.memory.get()), AOTPACK_DEVICE,
          entry_->outputs[index].dtype, output.shape.size(), output.shape.data()};
}

}  // namespace AOTPACK_NAMESPACE
