// Applies one of the runtime's rules to its arguments, and prints the verdict.
//
//   rules pick ARCHITECTURES MAJOR ...      the columns of needs.tsv
//   rules tma DTYPE ADDRESS DIMS ...        the columns of tma_rules.tsv
//   rules bit85 ROWS                        of the map for 16 bytes from each of so many KiB
//   rules compare GOT WANT TOLERANCE        two safetensors files that hold "y"
#include <cstring>

#include "aotpack/architecture.cpp"
#include "aotpack/device.h"
#include "aotpack/runner/compare.cpp"
#include "aotpack/runner/safetensors.cpp"
#include "aotpack/tma.cpp"

using namespace AOTPACK_NAMESPACE;

namespace {

std::vector<const char*> split(char* list) {
  std::vector<const char*> items;
  if (std::strcmp(list, "-") == 0) return items;
  while (const char* item = strsep(&list, ",")) items.push_back(item);
  return items;
}

TmaList numbers(char* list) {
  std::vector<int64_t> values;
  for (const char* item : split(list)) values.push_back(std::stoll(item));
  return {values.data(), values.size()};
}

std::string pick(char** args) {
  std::vector<Architecture> offered;
  while (char* name = strsep(&args[0], ",")) {
    Architecture& a = offered.emplace_back(Architecture{name, 0, 0, "a newer one"});
    std::sscanf(name, "%*[^:]:%d:%d", &a.driver, &a.shared_bytes);
    strsep(&name, ":");
  }
  const DeviceLimits device{10 * std::stoi(args[1]) + std::stoi(args[2]), std::stoi(args[3]),
                            std::stoi(args[4])};
  return offered[pick_architecture({offered.data(), offered.size()}, device)].name;
}

std::string bit85(char** args) {
  const Device device(0, nullptr);
  const ContextScope scope(device.context());
  const CUtensorMap map =
      initTMADescriptor(4096, AOTPACK_UINT8, {16, std::stoll(args[0])}, {1024}, {16, 1});
  return std::to_string(map.opaque[1] >> 21 & 1);
}

// The table's addresses count from the start of an allocation. Where the simpler helpers apply,
// they must give the same descriptor.
std::string encode(char** args) {
  const Device device(0, nullptr);
  const ContextScope scope(device.context());
  const DeviceMemory memory = allocate(device, 1 << 20);
  const aotpack_dtype dtype = std::stoi(args[0]);
  const Address address = memory.get() + std::stoll(args[1]);
  const TmaList dims = numbers(args[2]), strides = numbers(args[3]), box = numbers(args[4]);
  const TmaOptions options{std::stoi(args[7]), std::stoi(args[8]), std::stoi(args[6]),
                           args[9][0] == '1', numbers(args[5])};
  const CUtensorMap general = initTMADescriptor(address, dtype, dims, strides, box, options);

  CUtensorMap simple = general;
  if (dims.size() == 1) simple = init1DTMADescriptor(address, dtype, dims[0], box[0]);
  if (dims.size() == 2 && options.l2_promotion_bytes == 128 && !options.fill_nan &&
      options.element_strides.size() == 0 &&
      strides[0] == dims[0] * static_cast<int64_t>(describe(dtype).size)) {
    simple = init2DTMADescriptor(address, dtype, dims[1], dims[0], box[1], box[0],
                                 options.swizzle_bytes);
  }
  return std::memcmp(&simple, &general, sizeof general) == 0 ? "ok" : "the helpers differ";
}

std::string compare_files(char** args) {
  const Difference difference = compare(read_safetensors(args[0]).at("y"),
                                        read_safetensors(args[1]).at("y"), std::stod(args[2]));
  return difference.ok ? "true" : "false";
}

}  // namespace

int main(int, char** argv) try {
  const std::string rule = argv[1];
  std::fputs((rule == "pick"    ? pick
              : rule == "tma"   ? encode
              : rule == "bit85" ? bit85
                                : compare_files)(argv + 2)
                 .c_str(),
             stdout);
} catch (const Error& error) {
  std::fputs(error.what(), stdout);
}
