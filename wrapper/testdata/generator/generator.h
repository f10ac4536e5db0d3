// What the scenarios share. The model is plantest.Toy, with the changes of toy in
// generation_test.go.
#pragma once

#include <toy.hpp>

#include "../support.h"

using namespace aotpack::toy;
using Ids = std::vector<int64_t>;

constexpr int64_t kVocabulary = 101, kContext = 24, kPoison = 100;
constexpr int64_t kFaultingNoise = 1 << 20;  // decode faults on a row that has it

void test_states();
void test_shared_state();
void test_batches(const std::string& package);
void test_batches_during_swaps(const std::string& package);
void test_failures();

// Returns the tokens that the model gives after a prompt.
inline Ids continuation(Ids history, size_t count, int64_t noise = 0) {
  for (size_t made = 0; made < count; ++made) {
    int64_t sum = (7 + noise) * history.size();
    for (size_t i = 0; i < history.size(); ++i) sum += (i + 1) * history[i];
    history.push_back(sum % kPoison);
  }
  return {history.end() - count, history.end()};
}

inline Ids prompt_of(size_t length, int64_t seed) {
  Ids ids;
  for (size_t i = 0; i < length; ++i) ids.push_back((seed * 37 + i * i) % kPoison);
  return ids;
}

// The package's own settings sample, with a limit and a stop token.
inline SequenceOptions greedy(int64_t max_tokens) {
  SequenceOptions options;
  options.temperature = 0;
  options.max_tokens = max_tokens;
  options.stop_token_count = 0;
  return options;
}

struct Result {
  Ids ids;
  aotpack_finish finish = AOTPACK_FINISH_NONE;

  bool is(const Ids& want, aotpack_finish reason) const { return ids == want && finish == reason; }
};

inline Result generate(Batch& batch, const Ids& prompt, const SequenceOptions& options) {
  Result result;
  result.finish = batch.generate(prompt, options, [&](int64_t id) {
    result.ids.push_back(id);
    return true;
  });
  return result;
}

// The tensors of a greedy prefill, which must outlive its run.
struct Prefill {
  explicit Prefill(Ids prompt) : ids(std::move(prompt)) {}

  Tensors inputs() const {
    return {Tensor::host(AOTPACK_INT64, {1, static_cast<int64_t>(ids.size())}, ids.data()),
            Tensor::host(AOTPACK_FLOAT32, {1}, &temperature),
            Tensor::host(AOTPACK_INT64, {1}, &zero),
            Tensor::host(AOTPACK_FLOAT32, {1}, &one),
            Tensor::host(AOTPACK_FLOAT32, {1}, &one),
            Tensor::host(AOTPACK_INT64, {1}, &zero)};
  }
  Tensors outputs() {
    return {Tensor::host(AOTPACK_FLOAT32, {1, kVocabulary}, logits),
            Tensor::host(AOTPACK_INT64, {1, 1}, &next)};
  }
  int64_t run(Session& session, State& state) {
    session.run(inputs(), outputs(), &state);
    return next;
  }

  Ids ids;
  float temperature = 0, one = 1, logits[kVocabulary];
  int64_t zero = 0, next = -1;
};
