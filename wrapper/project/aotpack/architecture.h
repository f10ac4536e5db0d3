// The rule that picks one of a package's architectures for a device.
#pragma once

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

// What the choice depends on.
struct DeviceLimits {
  int capability;  // 90 for 9.0
  int driver;
  int shared_bytes;
};

// Returns the index of the best architecture that runs on the device and whose needs it meets: a
// cubin before PTX, then the newest, then the most specific.
size_t pick_architecture(Span<Architecture> architectures, const DeviceLimits& device);

}  // namespace AOTPACK_NAMESPACE
