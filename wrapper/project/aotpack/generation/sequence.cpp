#include "aotpack/generation/sequence.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <utility>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {
namespace {

void check_ids(const Generation& generation, Span<int64_t> ids, const char* list) {
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= 0 && ids[i] < generation.vocabulary) continue;
    refuse(format("token %zu of the %s is %" PRId64 ", outside the vocabulary of %" PRId64, i, list,
                  ids[i], generation.vocabulary));
  }
}

void check_prompt(const Generation& generation, Span<int64_t> prompt) {
  if (prompt.size() == 0) refuse("the prompt is empty");
  if (!prompt.begin()) refuse("the prompt is null");
  if (prompt.size() > static_cast<size_t>(generation.context)) {
    refuse(format("the prompt has %zu tokens, and the context holds %" PRId64, prompt.size(),
                  generation.context));
  }
  check_ids(generation, prompt, "prompt");
}

void check_options(const SequenceOptions& options) {
  const auto require = [](bool valid, const char* name, double value, const char* rule) {
    if (!valid || !std::isfinite(value))
      refuse(format("%s is %g; it must be %s", name, value, rule));
  };
  const Sampling& s = options.sampling;
  require(s.temperature >= 0, "temperature", s.temperature, "finite, and 0 or more");
  require(s.top_k >= 0, "top_k", s.top_k, "0 or more");
  require(s.top_p > 0 && s.top_p <= 1, "top_p", s.top_p, "above 0 and at most 1");
  require(s.repetition_penalty > 0, "repetition_penalty", s.repetition_penalty,
          "finite and above 0");
  require(options.max_tokens >= 0, "max_tokens", options.max_tokens, "0 or more");
}

}  // namespace

Sequence::Sequence(const Generation& generation, uint64_t number, Span<int64_t> prompt,
                   const SequenceOptions& options)
    : number_(number), stop_tokens_(options.stop_tokens.begin(), options.stop_tokens.end()) {
  check_prompt(generation, prompt);
  check_options(options);
  check_ids(generation, options.stop_tokens, "stop tokens");
  room_ = generation.context - static_cast<int64_t>(prompt.size());
  limit_ = AOTPACK_FINISH_CONTEXT;
  if (options.max_tokens > 0 && options.max_tokens <= room_) {
    room_ = options.max_tokens;
    limit_ = AOTPACK_FINISH_LENGTH;
  }
  if (!has_room()) known_ = AOTPACK_NO_TOKEN;
}

aotpack_token Sequence::advance(const int64_t* decoded) {
  if (!has_room()) return {number_, AOTPACK_NO_TOKEN, limit_};
  const int64_t id = known_ ? *std::exchange(known_, std::nullopt) : *decoded;
  if (stops_at(id)) return {number_, id, AOTPACK_FINISH_STOP};
  return {number_, id, --room_ > 0 ? AOTPACK_FINISH_NONE : limit_};
}

bool Sequence::stops_at(int64_t id) const {
  return std::find(stop_tokens_.begin(), stop_tokens_.end(), id) != stop_tokens_.end();
}

}  // namespace AOTPACK_NAMESPACE
