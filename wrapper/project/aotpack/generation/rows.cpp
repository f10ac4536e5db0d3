#include "aotpack/generation/rows.h"

#include <algorithm>
#include <cinttypes>

#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {
namespace {

// Prompts bring ever new lengths and rows, and a small cache soon turns each miss into an update.
constexpr size_t kPrefillGraphs = 8;

// Prefill's inputs after the prompt, laid out for one copy.
struct Settings {
  alignas(16) float temperature;
  alignas(16) int64_t top_k;
  alignas(16) float top_p;
  alignas(16) float repetition_penalty;
  alignas(16) int64_t seed;
};

std::vector<size_t> state_sizes(const Generation& generation, size_t rows) {
  std::vector<size_t> sizes;
  for (const aotpack_port& port : generation.prefill.states) {
    std::vector<int64_t> shape = fixed_shape(port);
    shape[0] = static_cast<int64_t>(rows);
    sizes.push_back(byte_size(port.dtype, shape.data(), shape.size()));
  }
  return sizes;
}

// The most bytes of a prompt that one run reads.
size_t chunk_bytes(const Generation& generation) {
  std::vector<int64_t> shape{std::min(generation.max_chunk(), generation.max_prompt())};
  if (const aotpack_port* features = generation.features()) shape = fixed_shape(*features);
  return byte_size(generation.prefill.inputs[0].dtype, shape.data(), shape.size());
}

// An entry that takes ids has one dimension.
std::vector<int64_t> dims_of(const Entry& entry, size_t size) {
  const auto dim = static_cast<int64_t>(size);
  if (const char* rule = entry.broken_guard(&dim)) {
    refuse(format("%s (%s=%" PRId64 ")", rule, entry.dims[0].name, dim));
  }
  return {dim};
}

}  // namespace

Rows::Rows(const Model& model, const Generation& generation, size_t count)
    : model_(model),
      generation_(generation),
      count_(count),
      freed_(count),
      prefill_(model, {kPrefillGraphs, nullptr, 0}),
      decode_(model, {1, nullptr, 0}) {
  const Device& device = model.device();
  const ContextScope scope(device.context());
  const size_t id_bytes = count * sizeof(int64_t);
  const int64_t logits[] = {static_cast<int64_t>(count), generation.vocabulary};
  stream_ = make_stream(device, CU_STREAM_NON_BLOCKING);
  states_ = Block(device, state_sizes(generation, count));
  buffers_ = Block(device, {id_bytes, byte_size(AOTPACK_FLOAT32, logits, 2),
                            chunk_bytes(generation), sizeof(Settings), sizeof(int64_t)});
  for (Mailbox& mailbox : mailboxes_) {
    mailbox = {allocate_pinned(device, id_bytes), make_event(device, CU_EVENT_DISABLE_TIMING)};
  }
  decode_bindings_ = {&generation.decode,
                      dims_of(generation.decode, count),
                      {buffer(kIds)},
                      {buffer(kLogits), buffer(kIds)},
                      states_.addresses()};
  decode_.find_or_capture(decode_bindings_);
  decode_.release_weights();
  fill_with_zeros(states_.start(), states_.bytes(), stream_.get());
  fill_with_zeros(buffer(kIds), id_bytes, stream_.get());
}

Rows::~Rows() {
  const ContextScope scope(model_.device().context(), std::nothrow);
  driver().cuStreamSynchronize(stream_.get());
}

int64_t Rows::prefill(size_t row, const Prompt& prompt, const Sampling& sampling) {
  const CUstream stream = stream_.get();
  const Settings settings{sampling.temperature, sampling.top_k, sampling.top_p,
                          sampling.repetition_penalty, sampling.seed};
  int64_t first = 0;
  try {
    clear_freed();
    check(driver().cuMemcpyHtoDAsync_v2(buffer(kSettings), &settings, sizeof settings, stream),
          "copy the sampling's settings");
    queue_prefill(row, prompt);
    check(driver().cuMemcpyDtoDAsync_v2(id_of(row), buffer(kFirst), sizeof first, stream),
          "copy the first token");
    check(driver().cuMemcpyDtoHAsync_v2(&first, buffer(kFirst), sizeof first, stream),
          "copy the first token");
    check(driver().cuStreamSynchronize(stream), "finish the prefill");
  } catch (...) {
    // The caller may free the prompt as soon as it hears of the failure.
    driver().cuStreamSynchronize(stream);
    prefill_.forget_fault();
    throw;
  }
  prefill_.release_weights();
  prefill_.report_fault();
  return first;
}

void Rows::queue_prefill(size_t row, const Prompt& prompt) {
  const CUstream stream = stream_.get();
  const Address settings = buffer(kSettings);
  Bindings bindings;
  bindings.entry = &generation_.prefill;
  bindings.inputs = {buffer(kChunk),
                     settings + offsetof(Settings, temperature),
                     settings + offsetof(Settings, top_k),
                     settings + offsetof(Settings, top_p),
                     settings + offsetof(Settings, repetition_penalty),
                     settings + offsetof(Settings, seed)};
  bindings.outputs = {buffer(kLogits), buffer(kFirst)};
  for (size_t i = 0; i < states_.sizes().size(); ++i) bindings.states.push_back(row_of(i, row));

  const auto read = [&](const void* chunk, aotpack_memory memory, size_t bytes) {
    const Recording& recording = prefill_.find_or_capture(bindings);
    check(memory == AOTPACK_HOST
              ? driver().cuMemcpyHtoDAsync_v2(buffer(kChunk), chunk, bytes, stream)
              : driver().cuMemcpyDtoDAsync_v2(buffer(kChunk), reinterpret_cast<Address>(chunk),
                                              bytes, stream),
          "copy the prompt");
    prefill_.replay(recording, stream);
    prefill_.end(stream);
  };
  if (const aotpack_tensor* features = prompt.features) {
    return read(features->data, features->memory, chunk_bytes(generation_));
  }
  const auto max_chunk = static_cast<size_t>(generation_.max_chunk());
  for (size_t start = 0; start < prompt.ids.size(); start += max_chunk) {
    const size_t tokens = std::min(max_chunk, prompt.ids.size() - start);
    bindings.dims = dims_of(generation_.prefill, tokens);
    read(&prompt.ids[start], AOTPACK_HOST, tokens * sizeof(int64_t));
  }
}

const Rows::Mailbox& Rows::queue_decode() {
  const CUstream stream = stream_.get();
  const Mailbox& mailbox = mailboxes_[steps_++ % 2];
  clear_freed();
  decode_.replay(decode_.find_or_capture(decode_bindings_), stream);
  check(driver().cuMemcpyDtoHAsync_v2(mailbox.ids.get(), buffer(kIds), count_ * sizeof(int64_t),
                                      stream),
        "copy the tokens");
  check(driver().cuEventRecord(mailbox.filled.get(), stream), "finish a step");
  decode_.end(stream);
  return mailbox;
}

const int64_t* Rows::await(const Mailbox& mailbox) {
  check(driver().cuEventSynchronize(mailbox.filled.get()), "finish a step");
  decode_.report_fault();
  return static_cast<const int64_t*>(mailbox.ids.get());
}

void Rows::clear_freed() {
  for (size_t row = 0; row < count_; ++row) {
    if (!freed_[row]) continue;
    for (size_t i = 0; i < states_.sizes().size(); ++i) {
      fill_with_zeros(row_of(i, row), row_bytes(i), stream_.get());
    }
    fill_with_zeros(id_of(row), sizeof(int64_t), stream_.get());
    freed_[row] = false;
  }
}

CUresult Rows::discard_steps() noexcept {
  const CUresult result = driver().cuStreamSynchronize(stream_.get());
  decode_.forget_fault();
  return result;
}

}  // namespace AOTPACK_NAMESPACE
