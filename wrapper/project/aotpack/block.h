// One allocation on the device, cut into parts.
#pragma once

#include <vector>

#include "aotpack/device.h"

namespace AOTPACK_NAMESPACE {

class Block {
 public:
  Block() = default;

  // The sizes are in bytes. The device's context must be current.
  Block(const Device& device, const std::vector<size_t>& sizes) : sizes_(sizes) {
    constexpr size_t kAlignment = 256;
    for (const size_t size : sizes) {
      addresses_.push_back(bytes_);
      if (__builtin_add_overflow(bytes_, (size + kAlignment - 1) / kAlignment * kAlignment,
                                 &bytes_)) {
        throw Error(AOTPACK_ERROR_MEMORY, "the state is larger than any device's memory");
      }
    }
    memory_ = allocate(device, bytes_);
    for (CUdeviceptr& address : addresses_) address += memory_.get();
  }

  CUdeviceptr start() const { return memory_.get(); }
  size_t bytes() const { return bytes_; }

  // Of each part.
  const std::vector<CUdeviceptr>& addresses() const { return addresses_; }
  const std::vector<size_t>& sizes() const { return sizes_; }

 private:
  DeviceMemory memory_;
  size_t bytes_ = 0;
  std::vector<CUdeviceptr> addresses_;
  std::vector<size_t> sizes_;
};

}  // namespace AOTPACK_NAMESPACE
