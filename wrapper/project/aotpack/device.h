// A device, and owners for what the driver makes on it.
#pragma once

#include <new>
#include <utility>

#include "aotpack/driver.h"

namespace AOTPACK_NAMESPACE {

// Makes a context current on this thread, and then restores the caller's.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) {
    check(driver().cuCtxPushCurrent_v2(context), "enter the device's context");
  }
  // For cleaning up, which goes ahead even if the context cannot be entered.
  ContextScope(CUcontext context, std::nothrow_t) noexcept
      : entered_(driver().cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (entered_) driver().cuCtxPopCurrent_v2(&popped);
  }

 private:
  bool entered_ = true;
};

// A context, and facts about its device.
class Device {
 public:
  // Borrows the context if there is one. Otherwise it holds the primary context of the device
  // with that ordinal, the one that cudart and PyTorch use as well.
  Device(int ordinal, CUcontext context) : context_(context), borrowed_(context != nullptr) {
    device_ = borrowed_ ? device_of(context) : device_at(ordinal);
    check(driver().cuDeviceGetName(name_, sizeof name_ - 1, device_), "read the device's name");
    if (borrowed_) return;
    check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "create a context on", name_);
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() {
    if (!borrowed_) driver().cuDevicePrimaryCtxRelease_v2(device_);
  }

  const char* name() const { return name_; }
  CUcontext context() const { return context_; }

  int attribute(int which) const {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device_), "query", name_);
    return value;
  }

 private:
  static CUdevice device_at(int ordinal) {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the devices");
    if (ordinal < 0 || ordinal >= count) {
      throw Error(AOTPACK_ERROR_NO_DEVICE,
                  format("there is no device cuda:%d; the driver sees %d", ordinal, count));
    }
    CUdevice device = 0;
    check(driver().cuDeviceGet(&device, ordinal), "open the device");
    return device;
  }

  static CUdevice device_of(CUcontext context) {
    const ContextScope scope(context);
    CUdevice device = 0;
    check(driver().cuCtxGetDevice(&device), "find the context's device");
    return device;
  }

  CUdevice device_ = 0;
  CUcontext context_;
  const bool borrowed_;
  char name_[256] = {};
};

// Owns a driver object, and can release it whatever context is current. The device must outlive it.
template <typename Handle, CUresult (*Driver::*kRelease)(Handle)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() { reset(); }

  Handle get() const { return handle_; }

  // Releases the object, and returns where the driver should store a new one.
  Handle* put(const Device& device) noexcept {
    reset();
    context_ = device.context();
    return &handle_;
  }

 private:
  void reset() noexcept {
    const Handle handle = std::exchange(handle_, Handle{});
    if (!handle) return;
    const ContextScope scope(context_, std::nothrow);
    (driver().*kRelease)(handle);
  }

  CUcontext context_ = nullptr;
  Handle handle_{};
};

using DeviceMemory = Owned<CUdeviceptr, &Driver::cuMemFree_v2>;
using PinnedMemory = Owned<void*, &Driver::cuMemFreeHost>;
using Module = Owned<CUmodule, &Driver::cuModuleUnload>;
using Stream = Owned<CUstream, &Driver::cuStreamDestroy_v2>;
using Event = Owned<CUevent, &Driver::cuEventDestroy_v2>;
using Graph = Owned<CUgraph, &Driver::cuGraphDestroy>;
using GraphExec = Owned<CUgraphExec, &Driver::cuGraphExecDestroy>;

// The functions below need the device's context to be current.

inline DeviceMemory allocate(const Device& device, size_t bytes) {
  DeviceMemory memory;
  if (bytes == 0) return memory;
  check(driver().cuMemAlloc_v2(memory.put(device), bytes), "allocate",
        format("%zu bytes on %s", bytes, device.name()).c_str());
  return memory;
}

inline void fill_with_zeros(CUdeviceptr address, size_t bytes, CUstream stream) {
  if (bytes > 0) check(driver().cuMemsetD8Async(address, 0, bytes, stream), "clear device memory");
}

inline Stream make_stream(const Device& device, unsigned flags) {
  Stream stream;
  check(driver().cuStreamCreate(stream.put(device), flags), "create a stream");
  return stream;
}

inline Event make_event(const Device& device, unsigned flags) {
  Event event;
  check(driver().cuEventCreate(event.put(device), flags), "create an event");
  return event;
}

inline PinnedMemory allocate_pinned(const Device& device, size_t bytes) {
  PinnedMemory memory;
  check(driver().cuMemHostAlloc(memory.put(device), bytes, CU_MEMHOSTALLOC_DEVICEMAP),
        "allocate pinned host memory");
  return memory;
}

}  // namespace AOTPACK_NAMESPACE
