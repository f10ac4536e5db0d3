#include "aotpack/runner/timing.h"

#include <algorithm>

#include "aotpack/device.h"

namespace AOTPACK_NAMESPACE {
namespace {

// A batch of runs lasts long enough to hide the latency of starting it.
constexpr double kBatchMicroseconds = 5000;
constexpr double kMaxBatchRuns = 1000;

class Stopwatch {
 public:
  Stopwatch(Engine& engine, int ordinal, const Request& request)
      : engine_(engine),
        entry_(request.entry()),
        device_(ordinal, nullptr),
        scope_(device_.context()),
        stream_(make_stream(device_, CU_STREAM_NON_BLOCKING)),
        start_(make_event(device_, CU_EVENT_DEFAULT)),
        end_(make_event(device_, CU_EVENT_DEFAULT)) {
    for (const aotpack_tensor& input : request.inputs()) inputs_.push_back(to_device(input));
    for (const aotpack_tensor& output : request.outputs()) outputs_.push_back(to_device(output));
  }

  // Returns the mean time of so many runs, in microseconds.
  double time(size_t runs) {
    if (engine_.has_state()) lead_in();
    check(driver().cuEventRecord(start_.get(), stream_.get()), "start the clock");
    for (size_t i = 0; i < runs; ++i) enqueue(Engine::kMainState);
    check(driver().cuEventRecord(end_.get(), stream_.get()), "stop the clock");
    check(driver().cuStreamSynchronize(stream_.get()), "finish the runs");
    require_ok(engine_, engine_.status());
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "read the clock");
    return 1000.0 * milliseconds / runs;
  }

 private:
  // The timed run starts from zeros. One on the spare state goes first, which hides both the
  // zeroing and the latency of starting.
  void lead_in() {
    require_ok(engine_, engine_.reset(Engine::kMainState));
    require_ok(engine_, engine_.reset(Engine::kSpareState));
    enqueue(Engine::kSpareState);
  }

  void enqueue(Engine::WhichState state) {
    require_ok(engine_, engine_.enqueue(entry_, state, {inputs_.data(), inputs_.size()},
                                        {outputs_.data(), outputs_.size()}, stream_.get()));
  }

  aotpack_tensor to_device(aotpack_tensor tensor) {
    if (!tensor.data) return tensor;  // its shape depends on data
    const size_t bytes = byte_size(tensor.dtype, tensor.shape, tensor.rank);
    const Address address = memory_.emplace_back(allocate(device_, bytes)).get();
    if (bytes > 0) {
      check(driver().cuMemcpyHtoDAsync_v2(address, tensor.data, bytes, stream_.get()),
            "copy to the device");
    }
    tensor.data = reinterpret_cast<void*>(address);
    tensor.memory = AOTPACK_DEVICE;
    return tensor;
  }

  Engine& engine_;
  const size_t entry_;
  const Device device_;
  const ContextScope scope_;
  const Stream stream_;
  const Event start_, end_;
  std::vector<DeviceMemory> memory_;
  std::vector<aotpack_tensor> inputs_, outputs_;
};

}  // namespace

double time_start(int device, const std::function<void()>& start) {
  const Device with_context(device, nullptr);
  const WallClock clock;
  start();
  return clock.microseconds() / 1000;
}

Timing time_runs(Engine& engine, int device, const Request& request, double seconds) {
  Stopwatch stopwatch(engine, device, request);
  size_t batch = 1;
  repeat_for(seconds / 5, [&] {
    const double one_run = std::max(stopwatch.time(batch), kBatchMicroseconds / kMaxBatchRuns);
    if (!engine.has_state())
      batch = static_cast<size_t>(std::max(kBatchMicroseconds / one_run, 1.0));
  });
  std::vector<double> means;
  repeat_for(seconds, [&] { means.push_back(stopwatch.time(batch)); });
  return summarise(means, batch * means.size());
}

std::string Timing::text() const {
  return format("median %.1f us, from %.1f to %.1f, over %zu runs", median, min, max, runs);
}

std::string Timing::json() const {
  return format(R"("median_us": %.3f, "min_us": %.3f, "max_us": %.3f, "runs": %zu)", median, min,
                max, runs);
}

Timing summarise(std::vector<double> times, size_t runs) {
  std::sort(times.begin(), times.end());
  return {times[times.size() / 2], times.front(), times.back(), runs};
}

}  // namespace AOTPACK_NAMESPACE
