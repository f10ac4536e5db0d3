// What a package's manifest.pb says of its files. The plan itself is compiled in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

// A file of a package, as it should be.
struct ListedFile {
  void check_size(std::string_view contents) const;
  void check_block(size_t index, std::string_view block) const;

  std::string path;  // with the package's folder
  uint64_t size = 0;
  std::string sha256;
  std::string block_checksums;  // a little-endian CRC-32C for each block
};

class Manifest {
 public:
  // Where the weights are.
  struct Layout {
    std::string path;  // with the package's folder
    uint64_t file_offset = 0;
    uint64_t size = 0;
    std::vector<int64_t> slot_offsets;
  };

  // Refuses a package that was built for another plan.
  Manifest(const Plan& plan, const std::string& package);

  // The layout lies within the file, and its slots within it.
  const Layout& weights() const { return weights_; }
  const ListedFile& weights_file() const;

  // Compares every file with its hash.
  void verify() const;

 private:
  void check_envelope(std::string_view bytes) const;
  void check_layout(const Plan& plan) const;
  void read_weights(std::string_view bytes);
  int64_t slot_offset(std::string_view bytes) const;
  void read_file(std::string_view bytes);
  std::string in_folder(std::string_view path) const;

  const std::string folder_, path_;
  Layout weights_;
  std::vector<ListedFile> files_;
};

}  // namespace AOTPACK_NAMESPACE
