// How kernels tell the host of a fault, and of a predicate.
#pragma once

#include "aotpack/device.h"
#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

// It lies in mapped host memory, so that no graph needs a node to clear or copy it.
class StatusWord {
 public:
  explicit StatusWord(const Device& device) {
    const ContextScope scope(device.context());
    memory_ = allocate_pinned(device, sizeof(Words));
    check(driver().cuMemHostGetDevicePointer_v2(&address_, memory_.get(), 0),
          "map the status word");
    clear();
  }

  Address address() const { return address_; }
  bool faulted() const { return words().status != 0; }
  void clear() { words().status = 0; }

  // Throws the fault, if there is one, and forgets it.
  void report(const Plan& plan) {
    const int32_t status = words().status;
    if (status == 0) return;
    clear();
    if (const auto* message = plan.faults.find(static_cast<size_t>(status) - 1)) {
      throw Error(AOTPACK_ERROR_FAULT, *message);
    }
    throw Error(AOTPACK_ERROR_INTERNAL, format("a kernel reported the unknown fault %d", status));
  }

  // Waits for the stream, and reads a byte on the device. The context must be current.
  bool test(Address predicate, CUstream stream) {
    check(driver().cuMemcpyDtoHAsync_v2(&words().predicate, predicate, 1, stream),
          "copy a predicate");
    check(driver().cuStreamSynchronize(stream), "wait for a predicate");
    return words().predicate != 0;
  }

 private:
  struct Words {
    volatile int32_t status;
    uint8_t predicate;
  };

  Words& words() const { return *static_cast<Words*>(memory_.get()); }

  PinnedMemory memory_;
  Address address_ = 0;
};

}  // namespace AOTPACK_NAMESPACE
