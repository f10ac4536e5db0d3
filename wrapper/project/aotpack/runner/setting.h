// Where a command runs, and how it says so.
#pragma once

#include <cstring>

#include "aotpack/error.h"
#include "aotpack/runner/arguments.h"
#include "aotpack/runner/runner.h"

namespace AOTPACK_NAMESPACE {

// Returns the model's option `package`.
inline const char* weights_folder(const Package& package, const Arguments& arguments) {
  return package.external_weights ? arguments.package.c_str() : nullptr;
}

struct Setting {
  const char* device_name;
  const char* architecture;

  // Prints nothing if the result is to be JSON.
  void announce(const Arguments& arguments) const {
    if (arguments.json) return;
    std::printf("%s kernels on cuda:%d (%s)\n", architecture, arguments.device, device_name);
    if (strcasestr(device_name, "simulator")) std::puts("This is the simulator, not a GPU.");
  }

  // Returns the first members of a result.
  std::string json() const {
    return "\"device\": " + quote(device_name) + ", \"architecture\": " + quote(architecture);
  }
};

}  // namespace AOTPACK_NAMESPACE
