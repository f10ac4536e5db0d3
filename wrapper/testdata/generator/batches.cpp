// What the headers promise of generation.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <random>
#include <thread>

#include "generator.h"

namespace {

void options_and_limits(Batch& batch) {
  EXPECT(toy_vocabulary_size() == kVocabulary && toy_context_length() == kContext);
  EXPECT(toy_max_batch_rows() == 4);
  const Ids prompt = {3, 1, 4};

  // The package's: a temperature of 0.5, top_k 3, top_p 0.25, a penalty of 2, and 6 tokens.
  constexpr int64_t kDefaultNoise = 2 * 8 + 3 * 3 + 5 * 4 + 7 * 32;
  SequenceOptions options;
  EXPECT(options.stop_token_count == 1 && options.stop_tokens[0] == kPoison);
  const Ids sampled = continuation(prompt, 6, kDefaultNoise);
  EXPECT(generate(batch, prompt, options).is(sampled, AOTPACK_FINISH_LENGTH));
  options.seed = 11;
  EXPECT(generate(batch, prompt, options).ids == continuation(prompt, 6, kDefaultNoise + 11));

  const auto collect = [](int64_t id, void* ids) {
    return static_cast<Ids*>(ids)->push_back(id), 0;
  };
  const auto in_c = [&](const toy_sequence_options* given) {
    Ids ids;
    EXPECT(toy_batch_generate(batch.get(), prompt.data(), 3, given, collect, &ids, nullptr) == 0);
    return ids;
  };
  toy_sequence_options zeroed{};
  EXPECT(toy_sequence_defaults(&zeroed) == AOTPACK_ERROR_ARGUMENT);
  zeroed.struct_size = sizeof zeroed;
  EXPECT(in_c(nullptr) == sampled && in_c(&zeroed) == continuation(prompt, kContext - 3));

  zeroed.struct_size = offsetof(toy_sequence_options, top_k);  // an older caller's
  EXPECT(toy_sequence_defaults(&zeroed) == AOTPACK_OK && zeroed.top_p == 0.25 && zeroed.top_k == 0);
}

void endings(Batch& batch) {
  for (size_t length = 1; length <= kContext; ++length) {  // in up to six chunks
    const Ids prompt = prompt_of(length, 1);
    EXPECT(generate(batch, prompt, greedy(0))
               .is(continuation(prompt, kContext - length), AOTPACK_FINISH_CONTEXT));
  }
  const Ids prompt = prompt_of(5, 2), want = continuation(prompt, 4);
  for (size_t count = 1; count <= want.size(); ++count) {
    SequenceOptions options = greedy(count);
    const Ids first(want.begin(), want.begin() + count);
    EXPECT(generate(batch, prompt, options).is(first, AOTPACK_FINISH_LENGTH));
    options.max_tokens = want.size();
    options.stop_tokens = &first.back();
    options.stop_token_count = 1;
    EXPECT(generate(batch, prompt, options).is(first, AOTPACK_FINISH_STOP));
  }

  int seen = 0;
  EXPECT(batch.generate(prompt, greedy(0), [&](int64_t) { return ++seen < 3; }) ==
         AOTPACK_FINISH_NONE);
  EXPECT_ERROR(INTERNAL, "the caller's", batch.generate(prompt, greedy(0), [](int64_t) -> bool {
    throw Error(AOTPACK_ERROR_INTERNAL, "the caller's");
  }));
  EXPECT(seen == 3 && batch.sequence_count() == 0 && batch.step().empty());
}

// One sequence goes on through every refusal.
void refused_joins(const Model& model) {
  EXPECT_ERROR(ARGUMENT, "at most 4 rows, not 5", Batch(model, 5));
  Batch batch(model, 2);
  const uint64_t first = batch.join({5}, greedy(0));
  Ids ids;
  const auto join_with = [&](const Ids& prompt, auto field, auto value) {
    ids.push_back(batch.step()[0].id);
    SequenceOptions options = greedy(0);
    options.*field = value;
    batch.join(prompt, options);
  };
  const auto join = [&](const Ids& prompt) { join_with(prompt, &SequenceOptions::seed, 0); };
  EXPECT_ERROR(ARGUMENT, "empty", join({}));
  EXPECT_ERROR(ARGUMENT, "25 tokens, and the context holds 24", join(Ids(kContext + 1)));
  EXPECT_ERROR(ARGUMENT, "token 1 of the prompt is 101, outside the vocabulary", join({1, 101}));
  EXPECT_ERROR(ARGUMENT, "is -1, outside", join({-1}));
  EXPECT_ERROR(FAULT, "poison", join({1, 2, 3, 4, 5, kPoison}));
  EXPECT_ERROR(ARGUMENT, "temperature is nan", join_with({1}, &SequenceOptions::temperature, NAN));
  EXPECT_ERROR(ARGUMENT, "top_p is 2", join_with({1}, &SequenceOptions::top_p, 2));
  EXPECT_ERROR(ARGUMENT, "top_k is -1", join_with({1}, &SequenceOptions::top_k, -1));
  EXPECT_ERROR(ARGUMENT, "penalty is -1", join_with({1}, &SequenceOptions::repetition_penalty, -1));
  EXPECT_ERROR(ARGUMENT, "max_tokens is -1", join_with({1}, &SequenceOptions::max_tokens, -1));
  EXPECT_ERROR(ARGUMENT, "needs an empty batch", generate(batch, {1}, greedy(1)));
  EXPECT_ERROR(ARGUMENT, "no sequence 9", batch.leave(9));

  batch.join({8}, greedy(0));  // in the row that the fault spoilt
  EXPECT_ERROR(ARGUMENT, "no free row", batch.join({1}));
  const std::vector<aotpack_token> tokens = batch.step();
  EXPECT(tokens[0].sequence == first && tokens[1].id == continuation({8}, 1)[0]);
  ids.push_back(tokens[0].id);
  EXPECT(ids == continuation({5}, ids.size()));
}

void faulting_step(const Model& model) {
  Batch batch(model, 2);
  SequenceOptions faulting = greedy(0);
  faulting.temperature = faulting.top_p = faulting.repetition_penalty = 1;
  faulting.top_k = 0;
  faulting.seed = kFaultingNoise - (2 + 5 + 7) * 16;
  batch.join({1}, greedy(0));
  batch.join({2}, faulting);
  EXPECT(batch.step().size() == 2);
  EXPECT_ERROR(FAULT, "noisy", batch.step());
  EXPECT(batch.sequence_count() == 0);
  EXPECT(generate(batch, {3}, greedy(4)).ids == continuation({3}, 4));

  // The step that was queued for a sequence that has left harms none that comes to an empty batch.
  const uint64_t brief = batch.join({2}, faulting);
  batch.step();
  batch.leave(brief);
  EXPECT(generate(batch, {3}, greedy(4)).ids == continuation({3}, 4));
}

// Sequences join, stop and leave at random, and each must get the tokens that it would alone.
void churn(Batch& batch, uint32_t seed, int steps) {
  std::mt19937 random(seed);
  std::map<uint64_t, Ids> awaited;  // in reverse
  for (int step = 0; step < steps; ++step) {
    while (awaited.size() < toy_max_batch_rows() && random() % 3 == 0) {
      const Ids prompt = prompt_of(1 + random() % (kContext - 1), random() % 1000);
      Ids want = continuation(prompt, kContext - prompt.size());
      SequenceOptions options = greedy(0);
      const int64_t stop = want[random() % want.size()];
      if (random() % 2) {
        options.stop_tokens = &stop;
        options.stop_token_count = 1;
        want.erase(std::find(want.begin(), want.end(), stop) + 1, want.end());
      }
      awaited[batch.join(prompt, options)] = {want.rbegin(), want.rend()};
    }
    if (!awaited.empty() && random() % 8 == 0) {
      batch.leave(awaited.begin()->first);
      awaited.erase(awaited.begin());
    }
    const std::vector<aotpack_token> tokens = batch.step();
    EXPECT(tokens.size() == awaited.size());
    for (const aotpack_token& token : tokens) {
      Ids& want = awaited.at(token.sequence);
      EXPECT(token.id == want.back() &&
             (token.finish != AOTPACK_FINISH_NONE) == (want.size() == 1));
      want.pop_back();
      if (!want.empty()) continue;
      awaited.erase(token.sequence);
      batch.leave(token.sequence);  // which does nothing
    }
  }
}

}  // namespace

void test_batches(const std::string& package) {
  Model model;
  Batch single(model), shared(model, 4);
  options_and_limits(single);
  endings(single);
  refused_joins(model);
  faulting_step(model);
  churn(shared, 1, 600);
  EXPECT(single.decode_captures() == 1 && shared.decode_captures() == 1);

  model.swap_weights(package);
  EXPECT(generate(single, {3}, greedy(4)).ids == continuation({3}, 4));
  EXPECT(single.decode_captures() == 2);
}

void test_batches_during_swaps(const std::string& package) {
  Model model;
  std::atomic<int> running{4};
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      Batch batch(model, 4);
      churn(batch, i, 100);
      --running;
    });
  }
  while (running > 0) {
    model.swap_weights(package);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  for (std::thread& thread : threads) thread.join();
}
