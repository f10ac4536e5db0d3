// The CUDA driver, opened on first use so that a program starts on machines that have none.
// It is all inline because the runner needs it too, and a shared library does not export it.
#pragma once

#include <dlfcn.h>

#include "aotpack/driver_types.h"
#include "aotpack/error.h"

// X(name, parameters), with the names that libcuda exports rather than those of cuda.h's macros.
#define AOTPACK_DRIVER_FUNCTIONS(X)                                                                \
  X(cuInit, (unsigned))                                                                            \
  X(cuDriverGetVersion, (int*))                                                                    \
  X(cuGetErrorName, (CUresult, const char**))                                                      \
  X(cuGetErrorString, (CUresult, const char**))                                                    \
  X(cuDeviceGetCount, (int*))                                                                      \
  X(cuDeviceGet, (CUdevice*, int))                                                                 \
  X(cuDeviceGetName, (char*, int, CUdevice))                                                       \
  X(cuDeviceGetAttribute, (int*, int, CUdevice))                                                   \
  X(cuDevicePrimaryCtxRetain, (CUcontext*, CUdevice))                                              \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                                                      \
  X(cuCtxGetDevice, (CUdevice*))                                                                   \
  X(cuCtxPushCurrent_v2, (CUcontext))                                                              \
  X(cuCtxPopCurrent_v2, (CUcontext*))                                                              \
  X(cuModuleLoadData, (CUmodule*, const void*))                                                    \
  X(cuModuleUnload, (CUmodule))                                                                    \
  X(cuModuleGetFunction, (CUfunction*, CUmodule, const char*))                                     \
  X(cuFuncSetAttribute, (CUfunction, int, int))                                                    \
  X(cuMemAlloc_v2, (CUdeviceptr*, size_t))                                                         \
  X(cuMemFree_v2, (CUdeviceptr))                                                                   \
  X(cuMemHostAlloc, (void**, size_t, unsigned))                                                    \
  X(cuMemFreeHost, (void*))                                                                        \
  X(cuMemHostGetDevicePointer_v2, (CUdeviceptr*, void*, unsigned))                                 \
  X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void*, size_t, CUstream))                            \
  X(cuMemcpyDtoHAsync_v2, (void*, CUdeviceptr, size_t, CUstream))                                  \
  X(cuMemcpyDtoDAsync_v2, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                            \
  X(cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))                               \
  X(cuStreamCreate, (CUstream*, unsigned))                                                         \
  X(cuStreamDestroy_v2, (CUstream))                                                                \
  X(cuStreamSynchronize, (CUstream))                                                               \
  X(cuStreamWaitEvent, (CUstream, CUevent, unsigned))                                              \
  X(cuStreamIsCapturing, (CUstream, int*))                                                         \
  X(cuStreamBeginCapture_v2, (CUstream, int))                                                      \
  X(cuStreamGetCaptureInfo_v2,                                                                     \
    (CUstream, int*, uint64_t*, CUgraph*, const CUgraphNode**, size_t*))                           \
  X(cuStreamUpdateCaptureDependencies, (CUstream, CUgraphNode*, size_t, unsigned))                 \
  X(cuStreamEndCapture, (CUstream, CUgraph*))                                                      \
  X(cuEventCreate, (CUevent*, unsigned))                                                           \
  X(cuEventDestroy_v2, (CUevent))                                                                  \
  X(cuEventRecord, (CUevent, CUstream))                                                            \
  X(cuEventQuery, (CUevent))                                                                       \
  X(cuEventSynchronize, (CUevent))                                                                 \
  X(cuEventElapsedTime, (float*, CUevent, CUevent))                                                \
  X(cuLaunchKernelEx, (const CUlaunchConfig*, CUfunction, void**, void**))                         \
  X(cuGraphInstantiateWithFlags, (CUgraphExec*, CUgraph, unsigned long long))                      \
  X(cuGraphExecUpdate_v2, (CUgraphExec, CUgraph, CUgraphExecUpdateResultInfo*))                    \
  X(cuGraphLaunch, (CUgraphExec, CUstream))                                                        \
  X(cuGraphExecDestroy, (CUgraphExec))                                                             \
  X(cuGraphDestroy, (CUgraph))                                                                     \
  X(cuTensorMapEncodeTiled, (CUtensorMap*, int, uint32_t, void*, const uint64_t*, const uint64_t*, \
                             const uint32_t*, const uint32_t*, int, int, int, int))

namespace AOTPACK_NAMESPACE {

class Driver {
 public:
#define AOTPACK_DECLARE(name, parameters) CUresult(*name) parameters = nullptr;
  AOTPACK_DRIVER_FUNCTIONS(AOTPACK_DECLARE)
#undef AOTPACK_DECLARE

  // The library is never closed: the driver has threads of its own.
  Driver() : library_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (!library_) {
      throw Error(AOTPACK_ERROR_NO_DEVICE, format("no NVIDIA driver was found: %s", dlerror()));
    }
#define AOTPACK_RESOLVE(name, parameters) name = reinterpret_cast<decltype(name)>(resolve(#name));
    AOTPACK_DRIVER_FUNCTIONS(AOTPACK_RESOLVE)
#undef AOTPACK_RESOLVE
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) result = cuDriverGetVersion(&version_);
    if (result != CUDA_SUCCESS) {
      throw Error(AOTPACK_ERROR_NO_DEVICE, "the NVIDIA driver cannot start: " + explain(result));
    }
  }

  // The newest CUDA that the driver supports: 12030 for 12.3.
  int version() const { return version_; }

  std::string explain(CUresult result) const {
    const char* name = nullptr;
    const char* text = nullptr;
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    return name && text ? format("%s (%s)", text, name) : format("CUDA error %d", result);
  }

 private:
  void* resolve(const char* name) const {
    if (void* function = dlsym(library_, name)) return function;
    throw Error(AOTPACK_ERROR_NO_DEVICE,
                format("the NVIDIA driver lacks %s; version 525 or later is needed", name));
  }

  void* library_;
  int version_ = 0;
};

// If opening the driver fails, the next call tries again.
inline const Driver& driver() {
  static const Driver instance;
  return instance;
}

// Throws unless result is success. The message is "cannot ACTION SUBJECT: REASON".
inline void check(CUresult result, const char* action, const char* subject = "") {
  if (result == CUDA_SUCCESS) return;
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? AOTPACK_ERROR_MEMORY : AOTPACK_ERROR_DRIVER,
              format("cannot %s%s%s: %s", action, *subject ? " " : "", subject,
                     driver().explain(result).c_str()));
}

}  // namespace AOTPACK_NAMESPACE
