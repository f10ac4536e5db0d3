#include "aotpack/manifest.h"

#include <algorithm>
#include <cinttypes>

#include "aotpack/checksum.h"
#include "aotpack/mapped_file.h"
#include "aotpack/protobuf.h"

namespace AOTPACK_NAMESPACE {
namespace {

constexpr uint64_t kFormatVersion = 2;
constexpr size_t kMaxBytes = 32 << 20, kMaxFiles = 1 << 16, kMaxPathBytes = 512;

// The numbers of the fields in aotpack's manifest.proto.
enum ManifestField { kVersion = 1, kWeights = 13, kFiles = 18, kPlanSha256 = 19 };
enum WeightsField { kWeightsPath = 1, kWeightsOffset = 2, kWeightsSize = 3, kWeightsSlots = 4 };
enum SlotField { kSlotOffset = 4 };
enum FileField { kFilePath = 1, kFileSize = 2, kFileSha256 = 3, kFileBlockChecksums = 4 };

// Reports whether a path stays inside the package, and is safe to print.
bool is_local(std::string_view path) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  return !path.empty() && path.size() <= kMaxPathBytes && path[0] != '/' &&
         ('/' + std::string(path) + '/').find("/../") == std::string::npos &&
         std::none_of(path.begin(), path.end(), is_control);
}

}  // namespace

void ListedFile::check_size(std::string_view contents) const {
  if (contents.size() == size) return;
  refuse_file(path, format("changed or truncated: it has %zu bytes and should have %" PRIu64,
                           contents.size(), size));
}

void ListedFile::check_block(size_t index, std::string_view block) const {
  const uint32_t crc = crc32c(block);
  if (within(index * sizeof crc, sizeof crc, block_checksums.size()) &&
      std::memcmp(&block_checksums[index * sizeof crc], &crc, sizeof crc) == 0) {
    return;
  }
  refuse_file(path, "changed since the package was built: its checksum is not the manifest's");
}

Manifest::Manifest(const Plan& plan, const std::string& package)
    : folder_(package.empty() || package.back() == '/' ? package : package + '/'),
      path_(folder_ + "manifest.pb") {
  const MappedFile file(path_);
  check_envelope(file.bytes());
  std::string plan_sha256;
  for (ProtoReader reader(file.bytes(), path_); !reader.done();) {
    const ProtoReader::Field field = reader.field();
    if (field.number == kWeights) read_weights(field.bytes);
    if (field.number == kFiles) read_file(field.bytes);
    if (field.number == kPlanSha256) plan_sha256 = hex(field.bytes);
  }
  if (plan_sha256.empty() || plan_sha256 != plan.sha256 ||
      weights_.slot_offsets.size() != plan.slots.size()) {
    refuse_file(path_,
                "the package has other kernels or another plan than this library; only its "
                "own package, or one made from that by aotpack refit, will do");
  }
  if (files_.empty()) refuse_file(path_, "it lists no files");
  check_layout(plan);
}

// The slots' sizes are the compiled plan's, since those are what its kernels read.
void Manifest::check_layout(const Plan& plan) const {
  constexpr int64_t kSlotAlignment = 16;
  if (weights_.size > 0 && !within(weights_.file_offset, weights_.size, weights_file().size)) {
    refuse_file(path_, "the weights lie outside their file");
  }
  for (size_t i = 0; i < plan.slots.size(); ++i) {
    const int64_t offset = weights_.slot_offsets[i];
    if (offset % kSlotAlignment != 0 || !within(offset, plan.slots[i].bytes, weights_.size)) {
      refuse_file(path_, format("weight %zu is misaligned or lies outside the weights", i));
    }
  }
}

// The version comes first, since a newer format may change all that follows. The last field is the
// SHA-256 of all before it.
void Manifest::check_envelope(std::string_view bytes) const {
  constexpr std::string_view kChecksumStart = "\xc2\x3e\x20";  // field 1000, of 32 bytes
  constexpr size_t kTrailerSize = kChecksumStart.size() + 32;
  const ProtoReader::Field first = ProtoReader(bytes, path_).field();
  if (first.number != kVersion || first.integer == 0) refuse_file(path_, "not an aotpack manifest");
  if (first.integer > kFormatVersion) {
    refuse_file(path_, format("the package has format version %" PRIu64 ", which is newer than "
                              "this library; rebuild the library from it",
                              first.integer));
  }
  if (bytes.size() > kMaxBytes) {
    refuse_file(
        path_, format("the manifest has %zu bytes, and the limit is %zu", bytes.size(), kMaxBytes));
  }
  const size_t end = bytes.size() - std::min(bytes.size(), kTrailerSize);
  if (hex(bytes.substr(end)) != hex(kChecksumStart) + sha256(bytes.substr(0, end))) {
    refuse_file(path_, "changed or truncated: the checksum does not match");
  }
}

void Manifest::read_weights(std::string_view bytes) {
  for (ProtoReader reader(bytes, path_); !reader.done();) {
    const ProtoReader::Field field = reader.field();
    if (field.number == kWeightsPath) weights_.path = in_folder(field.bytes);
    if (field.number == kWeightsOffset) weights_.file_offset = field.integer;
    if (field.number == kWeightsSize) weights_.size = field.integer;
    if (field.number == kWeightsSlots) weights_.slot_offsets.push_back(slot_offset(field.bytes));
  }
}

int64_t Manifest::slot_offset(std::string_view bytes) const {
  uint64_t offset = 0;
  for (ProtoReader reader(bytes, path_); !reader.done();) {
    const ProtoReader::Field field = reader.field();
    if (field.number == kSlotOffset) offset = field.integer;
  }
  return static_cast<int64_t>(offset);
}

void Manifest::read_file(std::string_view bytes) {
  if (files_.size() == kMaxFiles) {
    refuse_file(path_, format("it lists more than the limit of %zu files", kMaxFiles));
  }
  ListedFile file;
  for (ProtoReader reader(bytes, path_); !reader.done();) {
    const ProtoReader::Field field = reader.field();
    if (field.number == kFilePath) file.path = in_folder(field.bytes);
    if (field.number == kFileSize) file.size = field.integer;
    if (field.number == kFileSha256) file.sha256 = hex(field.bytes);
    if (field.number == kFileBlockChecksums) file.block_checksums += field.bytes;
  }
  if (file.path.empty()) refuse_file(path_, "it lists a file without a path");
  files_.push_back(std::move(file));
}

std::string Manifest::in_folder(std::string_view path) const {
  if (!is_local(path)) {
    refuse_file(path_, quote(std::string(path.substr(0, kMaxPathBytes))) +
                           " is not a path inside the package");
  }
  return folder_ + std::string(path);
}

const ListedFile& Manifest::weights_file() const {
  for (const ListedFile& file : files_) {
    if (file.path == weights_.path) return file;
  }
  refuse_file(path_, "the weights are not among the package's files");
}

void Manifest::verify() const {
  for (const ListedFile& listed : files_) {
    const MappedFile file(listed.path);
    listed.check_size(file.bytes());
    if (sha256(file.bytes()) != listed.sha256) {
      refuse_file(listed.path,
                  "changed since the package was built: its SHA-256 is not the manifest's");
    }
  }
}

}  // namespace AOTPACK_NAMESPACE
