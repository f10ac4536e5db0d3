// Times runs with the device's events, and all else with the host's clock.
#pragma once

#include <chrono>
#include <functional>

#include "aotpack/runner/request.h"

namespace AOTPACK_NAMESPACE {

class WallClock {
 public:
  // Since it was made.
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Calls body once, and then again until the time has passed.
template <typename Body>
void repeat_for(double seconds, const Body& body) {
  const WallClock clock;
  do {
    body();
  } while (clock.microseconds() < seconds * 1e6);
}

// Returns the milliseconds that start takes on the host's clock, once the device has a context.
double time_start(int device, const std::function<void()>& start);

// The time of one run, in microseconds. Each figure is the mean of a batch of runs.
struct Timing {
  double median, min, max;
  size_t runs;

  std::string text() const;
  std::string json() const;  // members, without braces
};

Timing summarise(std::vector<double> times, size_t runs);

// Uploads the inputs once, and then times back-to-back runs for about so many seconds. It warms up
// for a further fifth of that, and times at least one run. The engine is loaded on that device. If
// it has state, each run starts from zeros, and is a batch of its own.
Timing time_runs(Engine& engine, int device, const Request& request, double seconds);

}  // namespace AOTPACK_NAMESPACE
