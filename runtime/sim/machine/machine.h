// What the driver sees of the machine that runs grids.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/abi.h"

#pragma GCC visibility push(default)
namespace sim {

inline unsigned volume(Dim3 size) { return size.x * size.y * size.z; }

// Fresh memory reads as NaN in every floating-point type.
constexpr unsigned char kPoison = 0xff;

// Maps memory between inaccessible pages, or returns null. Both arguments are whole pages.
unsigned char* map_fenced(size_t bytes, size_t alignment);
void unmap_fenced(unsigned char* memory, size_t bytes);

// A guard zone reads as NaN too, but differs from poison so that a stray copy of poison shows.
void fill_guard_zone(unsigned char* zone, size_t bytes);
bool guard_zone_intact(const unsigned char* zone, size_t bytes);

// What the simulator keeps in a CUtensorMap.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x544d4150;
  uint32_t magic;
  uint8_t rank, element_bytes, swizzle_bytes, fill;
  bool dense;  // no interleave, and unit element strides
  uint8_t unused;
  // Holds bit 85 of the map, which is always set, as the worst driver would have it.
  uint8_t large_tensor = 1 << 5;
  unsigned char* address;
  uint64_t dims[5], strides[5];
  uint16_t box[5];
};
static_assert(sizeof(TensorMap) <= 128);

struct Grid {
  const Entry* entry;
  void* const* arguments;
  Dim3 blocks, threads, cluster;
  size_t dynamic_shared_bytes;
  // The kernel's thread-local storage, as the dynamic loader numbers and sizes it.
  size_t static_shared_module, static_shared_bytes;
  bool programmatic;  // on a GPU, it could start before the grid before it has ended
  bool reverse;
};

// The values are the driver's error codes.
enum class Fault { kNone = 0, kAddress = 700, kInstruction = 715, kMisaligned = 716, kOther = 719 };

struct Outcome {
  Fault fault = Fault::kNone;
  char message[400] = "";
};

// Runs every block, on several host threads. Grids run one at a time.
Outcome run_grid(const Grid& grid);

}  // namespace sim
#pragma GCC visibility pop
