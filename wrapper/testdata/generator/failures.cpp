// Fails each of the simulator's calls in turn, as out of memory.
#include <optional>

#include "generator.h"

namespace {

// Returns how many of its actions failed.
int serve(const Model& model) {
  Persister<Error> persist;
  std::optional<Batch> batch;
  persist([&] { batch.emplace(model, 2); });
  for (const Ids& prompt : {prompt_of(6, 1), prompt_of(2, 2)}) {
    persist([&] { EXPECT(generate(*batch, prompt, greedy(3)).ids == continuation(prompt, 3)); });
  }

  std::optional<Session> session;
  std::optional<State> state;
  persist([&] { session.emplace(model); });
  persist([&] { state.emplace(model); });
  persist([&] {
    state->reset();
    Prefill({1}).run(*session, *state);
  });
  persist([&] {
    State copy = state->copy();
    EXPECT(Prefill({2}).run(*session, copy) == continuation({1, 2}, 1)[0]);
  });
  return persist.failures;
}

}  // namespace

void test_failures() {
  const Model model;
  const auto calls = extra<long()>("aotpack_sim_calls");
  const long objects = live_objects(), before = calls();
  EXPECT(serve(model) == 0);
  const long count = calls() - before;
  long reported = 0;
  for (long n = 1; n <= count; ++n) {
    extra<void(long)>("aotpack_sim_fail_call")(n);
    reported += serve(model);
    EXPECT(live_objects() == objects);
  }
  std::fprintf(stderr, "%ld of %ld failures were reported\n", reported, count);
  // Freeing has no result: the batch waits three times, and the session and each state once.
  EXPECT(reported == count - 6);
}
