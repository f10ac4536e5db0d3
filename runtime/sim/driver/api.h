// How an exported function of the stand-in runs, and how it fails.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace sim {

// X(code, the rest of the name after CUDA_ERROR_).
#define SIM_ERRORS(X)                 \
  X(1, INVALID_VALUE)                 \
  X(2, OUT_OF_MEMORY)                 \
  X(3, NOT_INITIALIZED)               \
  X(100, NO_DEVICE)                   \
  X(101, INVALID_DEVICE)              \
  X(201, INVALID_CONTEXT)             \
  X(209, NO_BINARY_FOR_GPU)           \
  X(303, SHARED_OBJECT_INIT_FAILED)   \
  X(400, INVALID_HANDLE)              \
  X(401, ILLEGAL_STATE)               \
  X(500, NOT_FOUND)                   \
  X(600, NOT_READY)                   \
  X(700, ILLEGAL_ADDRESS)             \
  X(715, ILLEGAL_INSTRUCTION)         \
  X(716, MISALIGNED_ADDRESS)          \
  X(719, LAUNCH_FAILED)               \
  X(801, NOT_SUPPORTED)               \
  X(900, STREAM_CAPTURE_UNSUPPORTED)  \
  X(901, STREAM_CAPTURE_INVALIDATED)  \
  X(905, STREAM_CAPTURE_ISOLATION)    \
  X(907, CAPTURED_EVENT)              \
  X(908, STREAM_CAPTURE_WRONG_THREAD) \
  X(910, GRAPH_EXEC_UPDATE_FAILURE)   \
  X(912, INVALID_CLUSTER_SIZE)        \
  X(999, UNKNOWN)

enum Result {
  SUCCESS = 0,
#define SIM_ENUMERATE(code, name) name = code,
  SIM_ERRORS(SIM_ENUMERATE)
#undef SIM_ENUMERATE
};

// cuGetErrorString gives the reason, so that programs print it without knowing of the simulator.
struct Failure {
  Result code;
  std::string reason;
};

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...);

// A macro, so that the reason is formatted only when it is needed.
#define SIM_REQUIRE(condition, code, ...)                              \
  do {                                                                 \
    if (!(condition)) throw Failure{code, ::sim::format(__VA_ARGS__)}; \
  } while (false)

// What a function demands before it runs.
enum Needs : unsigned {
  kNothing = 0,
  kInitialised = 1,
  kContext = 2,   // the primary one is current on this thread
  kNoFault = 4,   // no kernel has faulted in it
  kFallible = 8,  // counts as a call, and may be made to fail
  kQuery = kInitialised | kFallible,
  kWork = kInitialised | kContext | kNoFault | kFallible,
  // Releases work after a fault and are never made to fail, so a leak is always the caller's.
  kRelease = kInitialised | kContext,
};

std::mutex& driver_mutex();
void admit(unsigned needs);
// Returns the code of the exception being handled, and keeps its reason for this thread.
Result report_exception();

// Ends the call's line in the log, if there is one, and returns the result.
Result logged(const char* function, Result result);

// Runs the body of an exported function. One runs at a time.
template <class Body>
Result enter(unsigned needs, Body body, const char* function = __builtin_FUNCTION()) {
  const std::lock_guard<std::mutex> lock(driver_mutex());
  try {
    admit(needs);
    body();
    return logged(function, SUCCESS);
  } catch (...) {
    return logged(function, report_exception());
  }
}

template <class T>
T& required(T* pointer) {
  SIM_REQUIRE(pointer, INVALID_VALUE, "a required pointer is null");
  return *pointer;
}

using Handle = uintptr_t;

// Handles are never reused, so a stale one is always noticed.
Handle new_handle();

// The objects of one kind that the program has made and not yet destroyed.
template <class T>
class Registry {
 public:
  explicit Registry(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<T> object) {
    return objects_.emplace(new_handle(), std::move(object)).first->first;
  }

  const std::shared_ptr<T>& at(Handle handle) const {
    const auto found = objects_.find(handle);
    SIM_REQUIRE(found != objects_.end(), INVALID_HANDLE, "%#lx is not a live %s", handle, kind_);
    return found->second;
  }

  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

  size_t size() const { return objects_.size(); }
  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  const char* kind_;
  std::map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace sim
