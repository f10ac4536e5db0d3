#include "aotpack/generation/batch.h"

#include <algorithm>
#include <cinttypes>

namespace AOTPACK_NAMESPACE {
namespace {

size_t checked_rows(const Generation& generation, size_t rows) {
  if (rows <= static_cast<size_t>(generation.max_rows())) return rows;
  refuse(format("a batch of this package has at most %" PRId64 " rows, not %zu",
                generation.max_rows(), rows));
}

}  // namespace

Batch::Batch(std::shared_ptr<const Model> model, const Generation& generation, size_t rows)
    : model_(std::move(model)),
      generation_(generation),
      sequences_(checked_rows(generation, rows)),
      rows_(*model_, generation, rows) {
  tokens_.reserve(rows);
}

uint64_t Batch::join(const Prompt& prompt, const SequenceOptions& options) {
  Sequence sequence(generation_, joined_ + 1, prompt, options);
  const auto place = std::find(sequences_.begin(), sequences_.end(), std::nullopt);
  if (place == sequences_.end()) {
    refuse(format("the batch has no free row: all %zu hold a sequence", sequences_.size()));
  }
  const size_t row = place - sequences_.begin();
  const ContextScope scope(model_->device().context());
  if (sequence_count() == 0) check(rows_.discard_steps(), "finish a step");
  try {
    if (sequence.has_room()) sequence.start_with(rows_.prefill(row, prompt, options.sampling));
  } catch (...) {
    rows_.free(row);
    throw;
  }
  *place = std::move(sequence);
  return ++joined_;
}

Span<aotpack_token> Batch::step() {
  const ContextScope scope(model_->device().context());
  try {
    const Rows::Mailbox* due = ahead_;
    queue_ahead();
    deliver(due);
    rows_.clear_freed();
  } catch (...) {
    // A fault names no row, and after any other failure the rows may be a step on or not.
    rows_.discard_steps();
    for (size_t row = 0; row < sequences_.size(); ++row) remove(row);
    throw;
  }
  return {tokens_.data(), tokens_.size()};
}

// A row whose sequence is about to end is freed first, so that no step takes it past the context.
void Batch::queue_ahead() {
  bool needed = false;
  for (size_t row = 0; row < sequences_.size(); ++row) {
    if (!sequences_[row]) continue;
    if (sequences_[row]->ends_next()) {
      rows_.free(row);
    } else {
      needed = true;
    }
  }
  if (needed) ahead_ = &rows_.queue_decode();
}

void Batch::deliver(const Rows::Mailbox* mailbox) {
  tokens_.clear();
  const int64_t* ids = nullptr;
  for (size_t row = 0; row < sequences_.size(); ++row) {
    if (!sequences_[row]) continue;
    Sequence& sequence = *sequences_[row];
    if (!ids && sequence.awaits_decode()) ids = rows_.await(*mailbox);
    const bool freed = sequence.ends_next();
    tokens_.push_back(sequence.advance(ids ? ids + row : nullptr));
    if (tokens_.back().finish == AOTPACK_FINISH_NONE) continue;
    if (!freed) rows_.free(row);
    sequences_[row].reset();
  }
}

void Batch::leave(uint64_t number) {
  if (number == 0 || number > joined_) {
    refuse(format("no sequence %" PRIu64 " has joined this batch", number));
  }
  for (size_t row = 0; row < sequences_.size(); ++row) {
    if (sequences_[row] && sequences_[row]->number() == number) remove(row);
  }
  const ContextScope scope(model_->device().context());
  rows_.clear_freed();
}

void Batch::remove(size_t row) noexcept {
  sequences_[row].reset();
  rows_.free(row);
}

aotpack_finish Batch::generate(const Prompt& prompt, const SequenceOptions& options,
                               aotpack_token_callback on_token, void* user) {
  if (sequence_count() > 0) refuse("generate needs an empty batch; use join and step to share one");
  const uint64_t number = join(prompt, options);
  while (true) {
    const aotpack_token token = step()[0];
    const bool cancelled = token.id != AOTPACK_NO_TOKEN && on_token(token.id, user) != 0;
    if (token.finish != AOTPACK_FINISH_NONE) return token.finish;
    if (cancelled) break;
  }
  leave(number);
  return AOTPACK_FINISH_NONE;
}

size_t Batch::sequence_count() const {
  return sequences_.size() - std::count(sequences_.begin(), sequences_.end(), std::nullopt);
}

}  // namespace AOTPACK_NAMESPACE
