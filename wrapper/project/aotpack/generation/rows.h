// The device's side of a batch: the state of each row, and the work that is queued on it.
#pragma once

#include <vector>

#include "aotpack/block.h"
#include "aotpack/executor.h"
#include "aotpack/generation/generation.h"

namespace AOTPACK_NAMESPACE {

// All work goes in order on one stream. The model must outlive the rows, and its context must be
// current for every call.
class Rows {
 public:
  // Where a step of decode leaves each row's token.
  struct Mailbox {
    PinnedMemory ids;
    Event filled;
  };

  // Captures decode, so that no token waits for that.
  Rows(const Model& model, const Generation& generation, size_t count);
  ~Rows();

  // Fills a free row, waits, and returns its first token. The row is to be freed even if it fails.
  int64_t prefill(size_t row, const Prompt& prompt, const Sampling& sampling);

  // Queues a step for all rows. Its mailbox serves again for the step after the next.
  const Mailbox& queue_decode();
  const int64_t* await(const Mailbox& mailbox);

  // A freed row is cleared before any more work is queued, or sooner by clear_freed.
  void free(size_t row) noexcept { freed_[row] = true; }
  void clear_freed();

  // Waits for the steps that were queued, and forgets their faults.
  CUresult discard_steps() noexcept;

  uint64_t decode_captures() const { return decode_.captures(); }

 private:
  enum Buffer { kIds, kLogits, kChunk, kSettings, kFirst };

  Address buffer(Buffer which) const { return buffers_.addresses()[which]; }
  Address id_of(size_t row) const { return buffer(kIds) + row * sizeof(int64_t); }
  size_t row_bytes(size_t state) const { return states_.sizes()[state] / count_; }
  Address row_of(size_t state, size_t row) const {
    return states_.addresses()[state] + row * row_bytes(state);
  }
  void queue_prefill(size_t row, const Prompt& prompt);

  const Model& model_;
  const Generation& generation_;
  const size_t count_;
  Stream stream_;
  Block states_, buffers_;
  std::vector<bool> freed_;
  Mailbox mailboxes_[2];
  size_t steps_ = 0;
  Bindings decode_bindings_;
  // Apart, so that no prompt evicts decode's graph or moves its arena, and a fault has one owner.
  Executor prefill_, decode_;
};

}  // namespace AOTPACK_NAMESPACE
