// The runner's command line.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "aotpack/namespace.h"

namespace AOTPACK_NAMESPACE {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Arguments {
  struct File {
    std::string path;
    std::string entry;  // of the last --entry before it, or empty
  };

  // What is not set is the package's default.
  struct Generating {
    std::vector<int64_t> ids;
    std::optional<int64_t> max_tokens, top_k, depth;
    std::optional<float> temperature, top_p, repetition_penalty;
    int64_t seed = 0;
    std::optional<std::vector<int64_t>> stop_tokens;
    uint32_t batch = 1;
  };

  // Options may come anywhere, with their values after a space or an equals sign.
  Arguments(int argc, char** argv);

  static std::string usage(const char* program, bool generates);

  std::string command;
  std::vector<File> files;
  std::string package = ".";
  int device = 0;
  double seconds = 1;
  bool json = false;
  bool verify = true;
  bool help = false;
  Generating generating;
};

}  // namespace AOTPACK_NAMESPACE
