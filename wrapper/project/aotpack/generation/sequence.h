// What the host knows of a sequence: how far it has come, and where it must end.
#pragma once

#include <optional>
#include <vector>

#include "aotpack/generation/generation.h"
#include "aotpack_generation.h"

namespace AOTPACK_NAMESPACE {

class Sequence {
 public:
  // Refuses a prompt or options that the model cannot take.
  Sequence(const Generation& generation, uint64_t number, const Prompt& prompt,
           const SequenceOptions& options);

  uint64_t number() const { return number_; }
  bool has_room() const { return room_ > 0; }

  // The prefill gives the first token, and steps of decode give the others.
  void start_with(int64_t first) { known_ = first; }
  bool awaits_decode() const { return !known_; }

  // Reports whether the next token is certain to be the last.
  bool ends_next() const { return room_ <= 1 || (known_ && stops_at(*known_)); }

  // Takes the next token, which is decoded if the sequence awaits that.
  aotpack_token advance(const int64_t* decoded);

 private:
  bool stops_at(int64_t id) const;

  uint64_t number_;
  std::vector<int64_t> stop_tokens_;
  int64_t room_;          // how many more tokens it may have
  aotpack_finish limit_;  // what bounds that
  std::optional<int64_t> known_;
};

}  // namespace AOTPACK_NAMESPACE
