// Kernel launches, and the driver's limits on them.
#include <string.h>

#include <set>

#include "driver/state.h"

namespace sim {
namespace {

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  Dim3 blocks, threads;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};
static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56);

constexpr size_t kMaxParameterBytes = 4096;  // of the oldest driver that packages run on

bool fits(Dim3 size, Dim3 limit) {
  return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

void apply_attributes(const LaunchConfig& config, Grid& grid) {
  for (unsigned i = 0; i < config.attribute_count; ++i) {
    const auto& [id, value] = (&required(config.attributes))[i];
    constexpr int kClusterDimension = 4, kProgrammaticSerialization = 6;
    SIM_REQUIRE(id == kClusterDimension || id == kProgrammaticSerialization, NOT_SUPPORTED,
                "launch attribute %d is not simulated", id);
    SIM_REQUIRE(state().device->has_clusters, NOT_SUPPORTED,
                "clusters and programmatic launches need sm_90 or later");
    if (id == kClusterDimension) grid.cluster = {value[0], value[1], value[2]};
    if (id == kProgrammaticSerialization) grid.programmatic = value[0] != 0;
  }
}

void check_limits(const Grid& grid, const Function& function) {
  const Dim3 b = grid.blocks, t = grid.threads, c = grid.cluster;
  SIM_REQUIRE(fits(b, {0x7fffffff, 65535, 65535}), INVALID_VALUE,
              "a grid of (%u,%u,%u) is out of range", b.x, b.y, b.z);
  SIM_REQUIRE(fits(t, {1024, 1024, 64}) && volume(t) <= 1024, INVALID_VALUE,
              "a block of (%u,%u,%u) is out of range", t.x, t.y, t.z);
  SIM_REQUIRE(grid.dynamic_shared_bytes <= function.dynamic_shared_limit, INVALID_VALUE,
              "%zu bytes of dynamic shared memory exceed the kernel's limit of %zu",
              grid.dynamic_shared_bytes, function.dynamic_shared_limit);
  const unsigned most = function.large_clusters ? 16 : 8;
  SIM_REQUIRE(fits(c, {most, most, most}) && volume(c) <= most, INVALID_CLUSTER_SIZE,
              "a cluster of (%u,%u,%u) is out of range", c.x, c.y, c.z);
  SIM_REQUIRE(b.x % c.x == 0 && b.y % c.y == 0 && b.z % c.z == 0, INVALID_CLUSTER_SIZE,
              "a cluster of (%u,%u,%u) does not divide the grid", c.x, c.y, c.z);
  SIM_REQUIRE(volume(c) == 1 || grid.static_shared_bytes == 0, NOT_SUPPORTED,
              "static shared memory in a cluster is not simulated");
}

// A copy of a launch's arguments, each as aligned as any parameter can be.
class Arguments {
 public:
  Arguments(const Entry& entry, void* const* values) {
    size_t total = 0;
    for (int i = 0; i < entry.parameters; ++i) {
      const size_t bytes = entry.parameter_sizes[i];
      SIM_REQUIRE(values && values[i], INVALID_VALUE, "argument %d is missing", i);
      SIM_REQUIRE((total += bytes) <= kMaxParameterBytes, INVALID_VALUE,
                  "the parameters exceed %zu bytes", kMaxParameterBytes);
      storage_.emplace_back((bytes + sizeof(Line) - 1) / sizeof(Line));
      pointers_.push_back(memcpy(storage_.back().data(), values[i], bytes));
    }
  }

  void* const* pointers() const { return pointers_.data(); }

 private:
  struct alignas(128) Line {
    unsigned char bytes[128];
  };
  std::list<std::vector<Line>> storage_;
  std::vector<void*> pointers_;
};

std::string text_of(Dim3 size) { return format("%u,%u,%u", size.x, size.y, size.z); }

std::string argument_text(const void* value, size_t bytes) {
  uint64_t bits = 0;
  if (bytes > sizeof bits) return "map";
  memcpy(&bits, value, bytes);
  return is_allocated(reinterpret_cast<const void*>(bits)) ? "address" : std::to_string(bits);
}

// In a capture, that includes which of its launches this one follows.
void note_launch(const Grid& grid, const Function& function, const Capture* capture) {
  note(function.kernel->name + " grid=" + text_of(grid.blocks) + " block=" + text_of(grid.threads) +
       " cluster=" + text_of(grid.cluster) +
       " shared=" + std::to_string(grid.dynamic_shared_bytes));
  if (grid.programmatic) note("programmatic");
  for (int i = 0; i < function.entry->parameters; ++i) {
    note(argument_text(grid.arguments[i], function.entry->parameter_sizes[i]));
  }
  if (!capture) return;
  for (const Handle node : std::set(capture->dependencies.begin(), capture->dependencies.end())) {
    note(format("after=%lu", node));
  }
}

void execute(Grid grid, const std::shared_ptr<Function>& function) {
  SIM_REQUIRE(function, ILLEGAL_INSTRUCTION, "a graph ran a kernel whose module was unloaded");
  const char* name = function->kernel->name.c_str();
  grid.reverse = state().reverse_threads;
  const Outcome outcome = run_grid(grid);
  SIM_REQUIRE(outcome.fault == Fault::kNone, Result(outcome.fault), "kernel %s, %s", name,
              outcome.message);
  check_guard_zones(name);
}

}  // namespace

SIM_EXPORT Result cuLaunchKernelEx(const LaunchConfig* config, Handle handle, void** values,
                                   void** extra) {
  return enter(kWork, [&] {
    Stream& stream = stream_of(required(config).stream);
    const std::shared_ptr<Function>& function = state().functions.at(handle);
    SIM_REQUIRE(!extra, NOT_SUPPORTED, "packed arguments are not simulated");
    const auto arguments = std::make_shared<Arguments>(*function->entry, values);
    Grid grid = {function->entry,
                 arguments->pointers(),
                 config->blocks,
                 config->threads,
                 {1, 1, 1},
                 config->shared_bytes,
                 function->static_shared_module,
                 function->static_shared_bytes};
    apply_attributes(*config, grid);
    if (is_logging()) note_launch(grid, *function, stream.capture.get());
    check_limits(grid, *function);
    const std::weak_ptr<Function> loaded = function;
    submit(stream,
           {Operation::kKernel, [grid, arguments, loaded] { execute(grid, loaded.lock()); }});
  });
}

}  // namespace sim
