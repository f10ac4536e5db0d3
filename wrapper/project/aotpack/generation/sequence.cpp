#include "aotpack/generation/sequence.h"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <utility>

#include "aotpack/dtype.h"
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

void check_prompt(const Generation& generation, Span<int64_t> ids) {
  if (ids.size() == 0) refuse("the prompt is empty");
  if (!ids.begin()) refuse("the prompt is null");
  if (ids.size() > static_cast<size_t>(generation.max_prompt())) {
    refuse(format("the prompt has %zu tokens, and %s %" PRId64, ids.size(),
                  generation.encodes ? "the encoder takes at most" : "the context holds",
                  generation.max_prompt()));
  }
  check_ids(generation, ids, "prompt");
}

void check_features(const aotpack_port& port, const aotpack_tensor* given) {
  const std::vector<int64_t> shape = fixed_shape(port);
  const std::string want = describe(port.dtype).name + shape_text(shape.data(), shape.size());
  if (!given) refuse("this package's prompt is features of " + want + ", not token ids");
  if (given->rank > 0 && !given->shape) refuse("the features have a null shape");
  const std::string got = describe(given->dtype).name + shape_text(given->shape, given->rank);
  if (got != want) refuse("the features must be " + want + ", not " + got);
  if (!given->data) refuse("the features' data is null");
  if (given->memory != AOTPACK_HOST && given->memory != AOTPACK_DEVICE) {
    refuse("the features' memory must be AOTPACK_HOST or AOTPACK_DEVICE");
  }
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

Sequence::Sequence(const Generation& generation, uint64_t number, const Prompt& prompt,
                   const SequenceOptions& options)
    : number_(number), stop_tokens_(options.stop_tokens.begin(), options.stop_tokens.end()) {
  if (const aotpack_port* port = generation.features()) {
    check_features(*port, prompt.features);
  } else if (prompt.features) {
    refuse("this package's prompt is token ids, not features");
  } else {
    check_prompt(generation, prompt.ids);
  }
  check_options(options);
  check_ids(generation, options.stop_tokens, "stop tokens");
  room_ = generation.context - (generation.encodes ? 1 : static_cast<int64_t>(prompt.ids.size()));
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
