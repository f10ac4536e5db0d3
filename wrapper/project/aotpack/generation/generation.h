// The terms in which the generated source states how a plan generates tokens.
#pragma once

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

struct Sampling {
  float temperature;         // 0 is greedy
  int64_t top_k;             // 0 is off
  float top_p;               // 1 is off
  float repetition_penalty;  // 1 is off
  int64_t seed;
};

// What a caller chooses of a sequence.
struct SequenceOptions {
  Sampling sampling;
  int64_t max_tokens;  // 0 for no limit but the context
  Span<int64_t> stop_tokens;
};

// The first axis of every state is the sequence, and the others are fixed. A row of zeros is free.
struct Generation {
  // Appends ids [1, tokens] to one row. Its other inputs are the sampling's fields, in order, and
  // its outputs are logits and the next token.
  const Entry& prefill;
  // Appends ids [rows, 1] to all rows. Its outputs are logits and the next ids, in place.
  const Entry& decode;
  int64_t vocabulary;
  int64_t context;  // the most tokens that a sequence may have, with its prompt
  SequenceOptions defaults;

  int64_t max_chunk() const { return prefill.dims[0].max; }
  int64_t max_rows() const { return decode.dims[0].max; }
};

// Defined by the generated source.
extern const Generation kGeneration;

}  // namespace AOTPACK_NAMESPACE
