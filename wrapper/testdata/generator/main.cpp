// usage: generator SCENARIO PACKAGE
#ifdef WITH_EARLIER_RELEASE
#include <prices.hpp>  // first, so that its copy of the shared types is the one that counts
#endif

#include "generator.h"

int main(int, char** argv) {
#ifdef WITH_EARLIER_RELEASE
  EXPECT(prices_input(0)->dtype == AOTPACK_INT64);
#endif
  const std::string scenario = argv[1];
  if (scenario == "states") {
    test_states();
  } else if (scenario == "batches") {
    test_batches(argv[2]);
  } else if (scenario == "threads") {
    test_shared_state();
    test_batches_during_swaps(argv[2]);
  } else {
    test_failures();
  }
  EXPECT(!on_simulator() || live_objects() == 0);
}
