// Device memory and pinned host memory, and copies.
#include <string.h>
#include <unistd.h>

#include "driver/state.h"

namespace sim {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kLeadingGuardBytes = 256;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Poison touches every page, and the host would kill a process that had more than fit.
size_t total_bytes() { return size_t(sysconf(_SC_PHYS_PAGES)) / 4 * 3 * sysconf(_SC_PAGESIZE); }

size_t free_bytes() {
  size_t left = total_bytes();
  for (const auto& [address, allocation] : state().allocations) left -= allocation.bytes;
  return left;
}

// The data ends as near to the fence as its alignment allows, and guard zones take up the slack.
unsigned char* allocate(size_t bytes, bool host) {
  require_no_capture("allocate memory");
  SIM_REQUIRE(bytes > 0, INVALID_VALUE, "cannot allocate 0 bytes");
  SIM_REQUIRE(bytes <= free_bytes(), OUT_OF_MEMORY, "out of memory: %zu bytes are left",
              free_bytes());
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t padded = round_up(bytes, kAlignment);
  const size_t mapped = round_up(kLeadingGuardBytes + padded, page);
  unsigned char* mapping = map_fenced(mapped, page);
  SIM_REQUIRE(mapping, OUT_OF_MEMORY, "out of memory");
  unsigned char* data = mapping + mapped - padded;
  fill_guard_zone(mapping, data - mapping);
  memset(data, kPoison, bytes);
  fill_guard_zone(data + bytes, padded - bytes);
  state().allocations[uintptr_t(data)] = {mapping, data, mapped, bytes, host};
  return data;
}

void release(uintptr_t address, bool host) {
  State& s = state();
  require_no_capture("free memory");
  const auto found = s.allocations.find(address);
  SIM_REQUIRE(found != s.allocations.end() && found->second.host == host, INVALID_VALUE,
              "%#lx is not a live %s allocation", address, host ? "host" : "device");
  run_until(s.submitted);
  unmap_fenced(found->second.mapping, found->second.mapped_bytes);
  s.allocations.erase(found);
}

// Returns the allocation that holds the whole range, or null.
const Allocation* holder(const void* start, size_t bytes) {
  auto after = state().allocations.upper_bound(uintptr_t(start));
  if (after == state().allocations.begin()) return nullptr;
  const Allocation& found = (--after)->second;
  const size_t offset = uintptr_t(start) - uintptr_t(found.data);
  return offset <= found.bytes && bytes <= found.bytes - offset ? &found : nullptr;
}

void require_allocated(const void* start, size_t bytes) {
  SIM_REQUIRE(holder(start, bytes), INVALID_VALUE,
              "the %zu bytes at %p are not inside one allocation", bytes, start);
}

enum class Direction { kToDevice, kToHost };

void copy(void* to, const void* from, size_t bytes, Handle handle, Direction direction) {
  Stream& stream = stream_of(handle);
  note(format("bytes=%zu", bytes));
  if (bytes == 0) return;
  SIM_REQUIRE(to && from, INVALID_VALUE, "cannot copy to or from a null pointer");
  require_allocated(direction == Direction::kToDevice ? to : from, bytes);
  submit(stream, {Operation::kCopy, [=] { memmove(to, from, bytes); }});
  // Only a copy of pinned memory is asynchronous.
  if (!stream.capture && !(holder(to, bytes) && holder(from, bytes))) wait_for(stream.last);
}

void copy_and_wait(void* to, const void* from, size_t bytes, Direction direction) {
  copy(to, from, bytes, 0, direction);
  wait_for(state().legacy_stream.last);
}

}  // namespace

bool is_allocated(const void* address) { return holder(address, 0); }

void check_guard_zones(const char* kernel) {
  for (const auto& [address, a] : state().allocations) {
    unsigned char* end = a.data + a.bytes;
    const size_t leading = a.data - a.mapping, trailing = a.mapping + a.mapped_bytes - end;
    const bool before = !guard_zone_intact(a.mapping, leading);
    if (!before && guard_zone_intact(end, trailing)) continue;
    fill_guard_zone(a.mapping, leading);
    fill_guard_zone(end, trailing);
    throw Failure{ILLEGAL_ADDRESS, format("kernel %s wrote %s an allocation of %zu bytes", kernel,
                                          before ? "before" : "past the end of", a.bytes)};
  }
}

SIM_EXPORT Result cuMemAlloc_v2(void** address, size_t bytes) {
  return enter(kWork, [&] { required(address) = allocate(bytes, false); });
}

SIM_EXPORT Result cuMemFree_v2(uintptr_t address) {
  return enter(kRelease, [&] { release(address, false); });
}

SIM_EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return enter(kWork, [&] {
    required(free) = free_bytes();
    required(total) = total_bytes();
  });
}

SIM_EXPORT Result cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return enter(kWork, [&] { required(address) = allocate(bytes, true); });
}

SIM_EXPORT Result cuMemFreeHost(uintptr_t address) {
  return enter(kRelease, [&] { release(address, true); });
}

SIM_EXPORT Result cuMemHostGetDevicePointer_v2(void** address, void* host, unsigned flags) {
  return enter(kWork, [&] {
    const Allocation* found = holder(host, 1);
    SIM_REQUIRE(found && found->host && flags == 0, INVALID_VALUE, "%p is not pinned memory", host);
    required(address) = host;
  });
}

SIM_EXPORT Result cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  return enter(kWork, [&] { copy_and_wait(to, from, bytes, Direction::kToDevice); });
}

SIM_EXPORT Result cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return enter(kWork, [&] { copy_and_wait(to, from, bytes, Direction::kToHost); });
}

SIM_EXPORT Result cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Handle stream) {
  return enter(kWork, [&] { copy(to, from, bytes, stream, Direction::kToDevice); });
}

SIM_EXPORT Result cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Handle stream) {
  return enter(kWork, [&] { copy(to, from, bytes, stream, Direction::kToHost); });
}

SIM_EXPORT Result cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, Handle stream) {
  return enter(kWork, [&] {
    if (bytes > 0) require_allocated(from, bytes);
    copy(to, from, bytes, stream, Direction::kToDevice);
  });
}

SIM_EXPORT Result cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Handle handle) {
  return enter(kWork, [&] {
    Stream& stream = stream_of(handle);
    note(format("bytes=%zu", bytes));
    if (bytes == 0) return;
    require_allocated(to, bytes);
    submit(stream, {Operation::kFill, [=] { memset(to, value, bytes); }});
  });
}

}  // namespace sim
