// The one device, and its contexts.
#include <dlfcn.h>
#include <stdio.h>

#include "driver/state.h"

namespace sim {
namespace {

// No source is compiled by a driver here, so it takes the PTX of any CUDA 13.
constexpr int kDriverVersion = 13090;
// Few, so that a persistent kernel takes several tiles even of a small problem.
constexpr int kMultiprocessors = 6;
constexpr Handle kPrimaryContext = 0x100;

// Trivial, so that it outlasts the destructors that a program runs as it exits.
struct ContextStack {
  static constexpr int kCapacity = 64;
  Handle contexts[kCapacity];
  int depth;

  Handle top() const { return depth > 0 ? contexts[depth - 1] : 0; }

  void push(Handle context) {
    SIM_REQUIRE(depth < kCapacity, INVALID_CONTEXT, "contexts are pushed and never popped");
    contexts[depth++] = context;
  }
};
thread_local ContextStack context_stack;

std::string read_file(const std::string& path) {
  FILE* file = fopen(path.c_str(), "rb");
  SIM_REQUIRE(file, NO_DEVICE, "cannot read %s", path.c_str());
  std::string contents;
  char chunk[4096];
  while (const size_t count = fread(chunk, 1, sizeof chunk, file)) contents.append(chunk, count);
  fclose(file);
  return contents;
}

// The file's first line is "ARCHITECTURE MAJOR MINOR SHARED_BYTES HAS_CLUSTERS". Each other line is
// "KERNEL LIBRARY", and the file KERNEL.image holds the module that a GPU would load.
Description read_description() {
  Dl_info self;
  dladdr(&kDriverVersion, &self);
  std::string folder = self.dli_fname;
  folder.erase(folder.rfind('/') + 1);
  const std::string text = read_file(folder + "device");

  Description device;
  char name[1024], library[1024];
  int has_clusters, used;
  const char* rest = text.c_str();
  SIM_REQUIRE(sscanf(rest, "%1023s %d %d %zu %d%n", name, &device.major, &device.minor,
                     &device.shared_bytes, &has_clusters, &used) == 5,
              NO_DEVICE, "%sdevice is damaged; delete its folder", folder.c_str());
  device.architecture = name;
  device.has_clusters = has_clusters;
  while (sscanf(rest += used, "%1023s %1023s%n", name, library, &used) == 2) {
    device.kernels.push_back({name, folder + library, read_file(folder + name + ".image")});
  }
  return device;
}

void require_device(int device) {
  SIM_REQUIRE(device == 0, INVALID_DEVICE, "there is no device %d", device);
}

int attribute_value(int attribute) {
  const Description& device = *state().device;
  switch (attribute) {
    case 16:  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
      return kMultiprocessors;
    case 75:  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
      return device.major;
    case 76:  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
      return device.minor;
    case 97:  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      return int(device.shared_bytes);
  }
  throw Failure{NOT_SUPPORTED, format("device attribute %d is not simulated", attribute)};
}

}  // namespace

bool context_is_current() {
  return context_stack.top() == kPrimaryContext && state().context_references > 0;
}

SIM_EXPORT Result cuDriverGetVersion(int* version) {
  return enter(kNothing, [&] { required(version) = kDriverVersion; });
}

SIM_EXPORT Result cuInit(unsigned flags) {
  return enter(kFallible, [&] {
    SIM_REQUIRE(flags == 0, INVALID_VALUE, "cuInit takes no flags");
    if (!state().device) state().device = read_description();
  });
}

SIM_EXPORT Result cuDeviceGetCount(int* count) {
  return enter(kQuery, [&] { required(count) = 1; });
}

SIM_EXPORT Result cuDeviceGet(int* device, int ordinal) {
  return enter(kQuery, [&] {
    require_device(ordinal);
    required(device) = ordinal;
  });
}

SIM_EXPORT Result cuDeviceGetName(char* name, int size, int device) {
  return enter(kQuery, [&] {
    require_device(device);
    snprintf(&required(name), size, "aotpack simulator of %s",
             state().device->architecture.c_str());
  });
}

SIM_EXPORT Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return enter(kQuery, [&] {
    require_device(device);
    required(value) = attribute_value(attribute);
  });
}

SIM_EXPORT Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return enter(kQuery, [&] {
    require_device(device);
    required(context) = kPrimaryContext;
    ++state().context_references;
  });
}

// The real driver frees what is left in the context. Here that stays, to be counted as a leak.
SIM_EXPORT Result cuDevicePrimaryCtxRelease_v2(int device) {
  return enter(kInitialised, [&] {
    State& s = state();
    require_device(device);
    SIM_REQUIRE(s.context_references > 0, INVALID_CONTEXT, "the context is not retained");
    if (--s.context_references > 0) return;
    run_until(s.submitted);
    s.fault.reset();
  });
}

// A context other than the primary one can be current, but can do no work.
SIM_EXPORT Result cuCtxCreate_v2(Handle* context, unsigned, int device) {
  return enter(kQuery, [&] {
    require_device(device);
    required(context) = state().other_contexts.add(std::make_shared<OtherContext>());
    context_stack.push(*context);
  });
}

SIM_EXPORT Result cuCtxDestroy_v2(Handle context) {
  return enter(kInitialised, [&] {
    state().other_contexts.remove(context);
    if (context_stack.top() == context) --context_stack.depth;
  });
}

SIM_EXPORT Result cuCtxPushCurrent_v2(Handle context) {
  return enter(kInitialised, [&] {
    if (context != kPrimaryContext) state().other_contexts.at(context);
    SIM_REQUIRE(context != kPrimaryContext || state().context_references > 0, INVALID_CONTEXT,
                "the context is not retained");
    context_stack.push(context);
  });
}

SIM_EXPORT Result cuCtxPopCurrent_v2(Handle* context) {
  return enter(kInitialised, [&] {
    SIM_REQUIRE(context_stack.top(), INVALID_CONTEXT, "no context is current on this thread");
    if (context) *context = context_stack.top();
    --context_stack.depth;
  });
}

SIM_EXPORT Result cuCtxGetCurrent(Handle* context) {
  return enter(kInitialised, [&] { required(context) = context_stack.top(); });
}

SIM_EXPORT Result cuCtxGetDevice(int* device) {
  return enter(kQuery, [&] {
    SIM_REQUIRE(context_stack.top(), INVALID_CONTEXT, "no context is current on this thread");
    required(device) = 0;
  });
}

}  // namespace sim
