// Fails each of the simulator's calls in turn, as out of memory.
#include <optional>

#include "generator.h"

namespace {

// Does something, and again if it fails: a failure must leave everything usable.
template <typename Action>
void persist(int& failures, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT(error.status() == AOTPACK_ERROR_MEMORY);
    ++failures;
    action();
  }
}

// Returns how many of its actions failed.
int serve(const Model& model) {
  int failures = 0;
  std::optional<Batch> batch;
  persist(failures, [&] { batch.emplace(model, 2); });
  for (const Ids& prompt : {prompt_of(6, 1), prompt_of(2, 2)}) {
    persist(failures,
            [&] { EXPECT(generate(*batch, prompt, greedy(3)).ids == continuation(prompt, 3)); });
  }

  std::optional<Session> session;
  std::optional<State> state;
  persist(failures, [&] { session.emplace(model); });
  persist(failures, [&] { state.emplace(model); });
  persist(failures, [&] {
    state->reset();
    Prefill({1}).run(*session, *state);
  });
  persist(failures, [&] {
    State copy = state->copy();
    EXPECT(Prefill({2}).run(*session, copy) == continuation({1, 2}, 1)[0]);
  });
  return failures;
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
