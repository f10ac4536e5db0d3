// A command line that runs, validates and times a model.
#pragma once

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

// A model with one session and two states. Each call is one of the C interface's, and the runner
// uses no other.
class Engine {
 public:
  using Tensors = Span<aotpack_tensor>;
  enum WhichState { kMainState, kSpareState };

  virtual const char* last_error() const = 0;
  virtual const char* entry_name(size_t entry) const = 0;
  virtual const aotpack_port* input(size_t entry, size_t index) const = 0;
  virtual const aotpack_port* output(size_t entry, size_t index) const = 0;
  virtual bool has_state() const = 0;
  virtual aotpack_status output_shape(size_t entry, Tensors inputs, size_t output,
                                      int64_t* shape) const = 0;
  virtual aotpack_status verify_package(const char* package) const = 0;

  virtual aotpack_status load(int device, const char* package) = 0;
  virtual const char* device_name() const = 0;
  virtual const char* architecture() const = 0;
  virtual aotpack_status run(size_t entry, Tensors inputs, Tensors outputs) = 0;
  virtual aotpack_status enqueue(size_t entry, WhichState state, Tensors inputs, Tensors outputs,
                                 CUstream stream) = 0;
  virtual aotpack_status measured_output(size_t index, aotpack_tensor* tensor) const = 0;
  virtual aotpack_status copy_output(size_t index, void* host, size_t bytes) = 0;
  virtual aotpack_status status() = 0;
  virtual aotpack_status reset(WhichState state) = 0;

 protected:
  ~Engine() = default;
};

// An input that was fixed when the package was built. A file may hold it, with the same contents.
struct FixedInput {
  const char* name;
  const char* type;  // as in "int64[2 3]"
  const char* sha256;
};

// Two safetensors files, by their paths in the package.
struct Sample {
  const char* name;
  size_t entry;
  const char* inputs;
  const char* outputs;
  bool self_generated;  // the outputs are aotpack's own, and not the source model's
};

struct EntryNotes {
  Span<double> tolerances;  // for each output
  Span<FixedInput> fixed_inputs;
};

struct Arguments;

// What the C interface does not tell.
struct Package {
  const char* program;
  bool external_weights;
  Span<EntryNotes> entries;
  Span<Sample> samples;
  // Null unless the package generates.
  void (*generate)(const Package& package, const Arguments& arguments);
  void (*time_generation)(const Package& package, const Arguments& arguments);
};

// Those two commands, which the source of a generating package defines.
void generate(const Package& package, const Arguments& arguments);
void time_generation(const Package& package, const Arguments& arguments);

// Carries out a command line, and returns the exit status.
int run_command(const Package& package, Engine& engine, int argc, char** argv);

}  // namespace AOTPACK_NAMESPACE
