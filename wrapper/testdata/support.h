// What the test programs share. The runtime's driver binding stands in for their own use of CUDA.
#pragma once

#include <cstdlib>
#include <cstring>

#include "aotpack/device.h"

namespace cu = AOTPACK_NAMESPACE;

#define EXPECT(condition)                                                         \
  do {                                                                            \
    if (condition) break;                                                         \
    std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
    std::_Exit(1);                                                                \
  } while (false)

template <typename Error, typename Call>
bool fails(aotpack_status status, const char* text, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.status() == status && std::strstr(error.what(), text)) return true;
    std::fprintf(stderr, "status %d: %s\n", error.status(), error.what());
  }
  return false;
}

#define EXPECT_ERROR(status, text, call) \
  EXPECT(fails<Error>(AOTPACK_ERROR_##status, text, [&] { call; }))

// Does something, and again if it runs out of memory: a failure must leave everything usable.
template <typename Error>
struct Persister {
  template <typename Action>
  void operator()(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      EXPECT(error.status() == AOTPACK_ERROR_MEMORY || error.status() == AOTPACK_ERROR_NO_DEVICE);
      ++failures;
      action();
    }
  }

  int failures = 0;
};

// Returns a function of the driver's, or of the simulator's, that the runtime does not use.
template <typename Signature>
Signature* extra(const char* name) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  return reinterpret_cast<Signature*>(function);
}

inline bool on_simulator() { return extra<long()>("aotpack_sim_live_objects"); }
inline long live_objects() { return extra<long()>("aotpack_sim_live_objects")(); }
inline void ok(cu::CUresult result) { cu::check(result, "call the driver"); }
inline void* pointer(const cu::DeviceMemory& memory, size_t offset = 0) {
  return reinterpret_cast<void*>(memory.get() + offset);
}

// The program's own hold on the first device, with its context current and a stream.
struct Program {
  cu::Device device{0, nullptr};
  cu::ContextScope scope{device.context()};
  cu::Stream owned_stream = cu::make_stream(device, cu::CU_STREAM_NON_BLOCKING);
  cu::CUstream stream = owned_stream.get();
};
