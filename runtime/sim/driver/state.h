// The device, and everything that a program has made on it.
#pragma once

#include <pthread.h>
#include <stdio.h>

#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "driver/api.h"
#include "machine/machine.h"

namespace sim {

// A kernel of the package that the device was prepared for.
struct Kernel {
  std::string name, library, image;
};

// Read from the file "device" beside this library.
struct Description {
  std::string architecture;
  int major, minor;
  size_t shared_bytes;  // the most that a block can ask for
  bool has_clusters;    // and tensor maps, and programmatic launches
  std::vector<Kernel> kernels;
};

struct Allocation {
  unsigned char *mapping, *data;
  size_t mapped_bytes, bytes;
  bool host;
};

struct Function {
  const Kernel* kernel;
  std::shared_ptr<void> library;
  const Entry* entry;
  size_t static_shared_module, static_shared_bytes, dynamic_shared_limit;
  bool large_clusters;
};

struct Module {
  std::vector<const Kernel*> kernels;
  std::map<const Kernel*, Handle> functions;
};

// A step of a stream or a node of a graph.
struct Operation {
  enum Kind { kKernel, kCopy, kFill, kMark } kind;
  std::function<void()> run;
};

// A node's handle is its place in the graph, from 1.
struct Node {
  Operation operation;
  std::vector<Handle> dependencies;
};

using Graph = std::vector<Node>;

struct Capture {
  enum Mode { kGlobal, kThreadLocal, kRelaxed } mode;
  pthread_t thread;
  Graph graph;
  std::vector<Handle> dependencies;  // of the next node
  bool invalidated;
};

// An operation's place in the order of the queue, from 1.
using Ticket = uint64_t;

struct Stream {
  bool blocking;  // synchronises with the legacy default stream
  Ticket last;
  std::shared_ptr<Capture> capture;
};

struct Event {
  bool timed;
  Ticket ticket, last_queried;
  double milliseconds;
  bool captured;
  std::weak_ptr<Capture> capture;
};

struct OtherContext {};

struct Log {
  FILE* file = nullptr;
  std::string details;  // of the call in progress
  std::map<Handle, size_t> graph_numbers;
};

struct State {
  std::optional<Description> device;  // set by cuInit
  bool reverse_threads = false;
  long calls = 0, failing_call = 0;
  Log log;

  int context_references = 0;
  std::optional<Failure> fault;

  Registry<OtherContext> other_contexts{"context"};
  std::map<uintptr_t, Allocation> allocations;
  Registry<Module> modules{"module"};
  Registry<Function> functions{"function"};
  Registry<Stream> streams{"stream"};
  Registry<Event> events{"event"};
  Registry<Graph> graphs{"graph"};
  Registry<Graph> executables{"executable graph"};

  // The work of all streams, in the order of its submission. It runs only when something waits for
  // it, so a program that reads a result too early does not get it.
  std::list<Operation> queue;
  Ticket submitted = 0;
  Stream legacy_stream{};
};

State& state();

// device.cpp
bool context_is_current();

// log.cpp
bool is_logging();
// These add to the line of the call in progress.
void note(const std::string& detail);
void note_graph(Handle executable);

// memory.cpp
bool is_allocated(const void* address);
void check_guard_zones(const char* kernel);

// stream.cpp
Stream& stream_of(Handle handle);
void submit(Stream& stream, Operation operation);
// Runs the queue up to that operation. A fault drops the rest, and stays in the state.
void run_until(Ticket ticket);
void wait_for(Ticket ticket);

// graph.cpp
[[noreturn]] void invalidate(Capture& capture, Result code, const char* action);
// Guards a call that may synchronise the whole device.
void require_no_capture(const char* action);

}  // namespace sim
