#include "aotpack/architecture.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <vector>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {
namespace {

// Orin, and Thor under both its numbers, share no binaries or family with any other GPU.
bool is_tegra(long capability) {
  return capability == 87 || capability == 101 || capability == 110;
}

struct Target {
  // The name is one such as "sm_90a" or "compute_80".
  explicit Target(const char* name) : cubin(name[0] == 's') {
    char* rest = nullptr;
    capability = std::strtol(std::strchr(name, '_') + 1, &rest, 10);
    suffix = *rest;
  }

  bool runs_on(long device) const {
    if (!cubin && !suffix) return capability <= device;
    if (suffix == 'a' || is_tegra(capability) || is_tegra(device)) return capability == device;
    return capability <= device && capability / 10 == device / 10;
  }

  auto rank() const { return std::make_tuple(cubin, capability, suffix == 'a', suffix == 'f'); }

  bool cubin;
  long capability;  // 90 for 9.0
  char suffix;
};

// Returns the architectures that suit a compute capability, the best first.
std::vector<const Architecture*> candidates(Span<Architecture> architectures, int capability) {
  std::vector<const Architecture*> usable;
  for (const Architecture& a : architectures) {
    if (Target(a.name).runs_on(capability)) usable.push_back(&a);
  }
  std::sort(usable.begin(), usable.end(), [](const Architecture* a, const Architecture* b) {
    return Target(a->name).rank() > Target(b->name).rank();
  });
  return usable;
}

std::string joined_names(Span<Architecture> architectures) {
  std::string all;
  for (const Architecture& a : architectures) all.append(all.empty() ? "" : ", ").append(a.name);
  return all;
}

}  // namespace

size_t pick_architecture(Span<Architecture> architectures, const DeviceLimits& device) {
  std::string reason = format("the device is sm_%d, but the package was built for %s",
                              device.capability, joined_names(architectures).c_str());
  const Architecture* too_new = nullptr;
  for (const Architecture* a : candidates(architectures, device.capability)) {
    if (a->shared_bytes > device.shared_bytes) {
      reason = format(
          "the package's %s kernels need %d bytes of shared memory, and a block on the device can "
          "have %d",
          a->name, a->shared_bytes, device.shared_bytes);
    } else if (a->driver <= device.driver) {
      return static_cast<size_t>(a - architectures.begin());
    } else if (!too_new || a->driver < too_new->driver) {
      too_new = a;
    }
  }
  if (too_new) {
    const int major = device.driver / 1000, minor = device.driver % 1000 / 10;
    throw Error(
        AOTPACK_ERROR_ARCHITECTURE,
        format("the NVIDIA driver is too old: it supports CUDA %d.%d, and the package's %s kernels "
               "need %s; update it, or rebuild with --arch sm_%d and compilers of CUDA %d",
               major, minor, too_new->name, too_new->driver_name, device.capability, major));
  }
  throw Error(AOTPACK_ERROR_ARCHITECTURE,
              reason + format("; rebuild it with --arch sm_%d", device.capability));
}

}  // namespace AOTPACK_NAMESPACE
