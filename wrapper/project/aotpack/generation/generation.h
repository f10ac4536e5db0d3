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

// What a sequence starts from: ids or features, whichever the model takes.
struct Prompt {
  Span<int64_t> ids;
  const aotpack_tensor* features = nullptr;
};

// The first axis of every state is the sequence, and the others are fixed. A row of zeros is free.
struct Generation {
  // Reads ids [1, tokens], or features of a fixed shape, into one row. Its other inputs are the
  // sampling's fields, in order, and its outputs are logits and the next token.
  const Entry& prefill;
  // Appends ids [rows, 1] to all rows. Its outputs are logits and the next ids, in place.
  const Entry& decode;
  int64_t vocabulary;
  int64_t context;  // the most tokens that a sequence may have, with its prompt unless encoded
  bool encodes;     // the prompt goes whole to an encoder, and the sequence starts with one token
  SequenceOptions defaults;

  // Null if the prompt is ids.
  const aotpack_port* features() const {
    return prefill.dims.size() == 0 ? &prefill.inputs[0] : nullptr;
  }
  int64_t max_chunk() const { return features() ? 0 : prefill.dims[0].max; }
  int64_t max_prompt() const { return encodes ? max_chunk() : context; }
  int64_t max_rows() const { return decode.dims[0].max; }
};

// Defined by the generated source.
extern const Generation kGeneration;

}  // namespace AOTPACK_NAMESPACE
