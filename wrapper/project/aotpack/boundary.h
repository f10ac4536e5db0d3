// The edge of the C interface: no exception crosses it, and no pointer is trusted to be set.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {

constexpr size_t kErrorCapacity = 4096;

// A fixed buffer, so that reporting a failure cannot itself fail.
inline char* last_error() noexcept {
  static thread_local char message[kErrorCapacity];
  return message;
}

inline aotpack_status report(aotpack_status status, const char* message) noexcept {
  std::snprintf(last_error(), kErrorCapacity, "%s", message);
  return status;
}

// Calls body, and turns whatever it throws into a status and a message.
template <typename Body>
aotpack_status guarded(const Body& body) noexcept {
  try {
    body();
    return AOTPACK_OK;
  } catch (const Error& error) {
    return report(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return report(AOTPACK_ERROR_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(AOTPACK_ERROR_INTERNAL, error.what());
  }
}

template <typename T>
T& require(T* pointer, const char* name) {
  if (!pointer) refuse(format("the argument %s is null", name));
  return *pointer;
}

template <typename Options>
size_t size_of(const Options& given) {
  if (given.struct_size <= sizeof given.struct_size) refuse("the options' struct_size is not set");
  return given.struct_size;
}

// Copies options that may come from an older or a newer header. Fields that the caller does not
// know are zero, and fields that this library does not know must be.
template <typename Options>
Options read_options(const Options* given) {
  Options options{};
  if (!given) return options;
  const size_t size = size_of(*given);
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (size_t i = sizeof options; i < size; ++i) {
    if (bytes[i] != 0) refuse("an option is set that is newer than this package; rebuild it");
  }
  std::memcpy(&options, given, std::min(size, sizeof options));
  return options;
}

// The reverse: it sets the fields that the caller knows, and zeros those that only it knows.
template <typename Options>
void write_options(Options& given, Options options) {
  const size_t size = size_of(given);
  options.struct_size = given.struct_size;
  std::memset(&given, 0, size);
  std::memcpy(&given, &options, std::min(size, sizeof options));
}

}  // namespace AOTPACK_NAMESPACE
