// Sequences that are decoded together, and join and leave between steps.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "aotpack/generation/rows.h"
#include "aotpack/generation/sequence.h"

namespace AOTPACK_NAMESPACE {

// Between calls, every sequence has exactly one token on its way: the first, which the host holds,
// or one in the step that is queued ahead. So the device works on the next step while the caller
// has this one's tokens. The calls are those of the C interface.
class Batch {
 public:
  Batch(std::shared_ptr<const Model> model, const Generation& generation, size_t rows);

  uint64_t join(const Prompt& prompt, const SequenceOptions& options);
  Span<aotpack_token> step();
  void leave(uint64_t number);
  aotpack_finish generate(const Prompt& prompt, const SequenceOptions& options,
                          aotpack_token_callback on_token, void* user);

  size_t sequence_count() const;
  uint64_t decode_captures() const { return rows_.decode_captures(); }

 private:
  void queue_ahead();
  void deliver(const Rows::Mailbox* mailbox);
  void remove(size_t row) noexcept;

  const std::shared_ptr<const Model> model_;  // first, so that the device outlives the rest
  const Generation& generation_;
  std::vector<std::optional<Sequence>> sequences_;  // by row
  Rows rows_;
  const Rows::Mailbox* ahead_ = nullptr;  // of the step that was queued last
  uint64_t joined_ = 0;
  std::vector<aotpack_token> tokens_;  // of the latest step
};

}  // namespace AOTPACK_NAMESPACE
