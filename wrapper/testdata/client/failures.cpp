// Fails each of the simulator's calls in turn, as out of memory.
#include <optional>

#include "client.h"

namespace {

// Returns how many of its steps failed.
int serve(const Packages& packages) {
  Persister<Error> persist;
  std::optional<Model> model;
  std::optional<Session> session;
  lookup_session_options options{};
  options.max_graphs = 1;
  persist([&] { model.emplace(); });
  persist([&] { session.emplace(*model, options); });
  for (const int count : {2, 2, 9}) {
    persist([&] { EXPECT(Query(count, 1).run(*session).answered_by(1)); });
  }
  try {
    model->swap_weights(packages.second);
  } catch (const Error&) {
    ++persist.failures;
    EXPECT(Query(9, 1).run(*session).answered_by(1));
    model->swap_weights(packages.second);
  }
  persist([&] { EXPECT(Query(9, 1).run(*session).answered_by(2)); });
  return persist.failures;
}

}  // namespace

void test_failures(const Packages& packages) {
  const auto calls = extra<long()>("aotpack_sim_calls");
  const auto fail_call = extra<void(long)>("aotpack_sim_fail_call");
  fail_call(1);
  EXPECT(serve(packages) == 1);  // in starting the driver, which happens once

  const long before = calls();
  EXPECT(serve(packages) == 0);
  const long count = calls() - before;
  long reported = 0;
  for (long n = 1; n <= count; ++n) {
    fail_call(n);
    reported += serve(packages);
    EXPECT(live_objects() == 0);
  }
  std::fprintf(stderr, "%ld of %ld failures were reported\n", reported, count);
  // A graph that cannot be updated is made again, and freeing a session has no result.
  EXPECT(reported == count - 2);
}
