// Graphs, which are made by capturing one stream.
#include <algorithm>
#include <set>

#include "driver/state.h"

namespace sim {
namespace {

struct UpdateResult {
  int result;
  Handle node, from_node;
};

bool same_topology(const Graph& a, const Graph& b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].operation.kind != b[i].operation.kind) return false;
    if (a[i].dependencies != b[i].dependencies) return false;
  }
  return true;
}

// Branches take turns, the last one first. A missing dependency, or memory that two of them share,
// then usually changes the result.
std::vector<const Node*> running_order(const Graph& graph) {
  std::vector<size_t> depths;
  std::multimap<size_t, const Node*> by_depth;
  for (const Node& node : graph) {
    size_t depth = 0;
    for (const Handle earlier : node.dependencies) depth = std::max(depth, depths[earlier - 1] + 1);
    depths.push_back(depth);
    by_depth.emplace_hint(by_depth.lower_bound(depth), depth, &node);
  }
  std::vector<const Node*> order;
  for (const auto& [depth, node] : by_depth) order.push_back(node);
  return order;
}

int status_of(const Capture* capture) {
  enum { kNone, kActive, kInvalidated };
  return !capture ? kNone : capture->invalidated ? kInvalidated : kActive;
}

}  // namespace

void invalidate(Capture& capture, Result code, const char* action) {
  capture.invalidated = true;
  throw Failure{code, format("cannot %s during a capture", action)};
}

void require_no_capture(const char* action) {
  for (const auto& [handle, stream] : state().streams) {
    Capture* capture = stream->capture.get();
    if (!capture || capture->mode == Capture::kRelaxed) continue;
    if (capture->mode == Capture::kGlobal || pthread_equal(capture->thread, pthread_self())) {
      invalidate(*capture, STREAM_CAPTURE_UNSUPPORTED, action);
    }
  }
}

SIM_EXPORT Result cuStreamBeginCapture_v2(Handle handle, unsigned mode) {
  return enter(kWork, [&] {
    Stream& stream = stream_of(handle);
    SIM_REQUIRE(mode <= Capture::kRelaxed, INVALID_VALUE, "%u is not a mode of capture", mode);
    SIM_REQUIRE(&stream != &state().legacy_stream, STREAM_CAPTURE_UNSUPPORTED,
                "the legacy default stream cannot be captured");
    SIM_REQUIRE(!stream.capture, ILLEGAL_STATE, "the stream is being captured already");
    stream.capture = std::make_shared<Capture>(Capture{Capture::Mode(mode), pthread_self()});
  });
}

SIM_EXPORT Result cuStreamIsCapturing(Handle handle, int* status) {
  return enter(kWork, [&] { required(status) = status_of(stream_of(handle).capture.get()); });
}

SIM_EXPORT Result cuStreamGetCaptureInfo_v2(Handle handle, int* status, uint64_t* id, Handle* graph,
                                            const Handle** dependencies, size_t* count) {
  return enter(kWork, [&] {
    SIM_REQUIRE(!id && !graph, NOT_SUPPORTED, "a capture's id and graph are not simulated");
    const Capture* capture = stream_of(handle).capture.get();
    required(status) = status_of(capture);
    if (!capture || capture->invalidated) return;
    if (dependencies) *dependencies = capture->dependencies.data();
    if (count) *count = capture->dependencies.size();
  });
}

SIM_EXPORT Result cuStreamUpdateCaptureDependencies(Handle handle, const Handle* nodes,
                                                    size_t count, unsigned flags) {
  return enter(kWork, [&] {
    constexpr unsigned kReplace = 1;
    Capture* capture = stream_of(handle).capture.get();
    SIM_REQUIRE(capture, ILLEGAL_STATE, "the stream is not being captured");
    SIM_REQUIRE(flags == kReplace, NOT_SUPPORTED, "adding dependencies is not simulated");
    std::set<Handle> seen;
    for (size_t i = 0; i < count; ++i) {
      SIM_REQUIRE(nodes[i] - 1 < capture->graph.size() && seen.insert(nodes[i]).second,
                  INVALID_VALUE, "dependency %zu is repeated, or is no node of the capture", i);
    }
    capture->dependencies.assign(nodes, nodes + count);
  });
}

SIM_EXPORT Result cuStreamEndCapture(Handle handle, Handle* graph) {
  return enter(kRelease, [&] {
    Stream& stream = stream_of(handle);
    required(graph) = 0;
    SIM_REQUIRE(stream.capture, ILLEGAL_STATE, "the stream is not being captured");
    // The capture ends even if the call fails.
    const std::shared_ptr<Capture> capture = std::move(stream.capture);
    admit(kWork);
    SIM_REQUIRE(
        capture->mode == Capture::kRelaxed || pthread_equal(capture->thread, pthread_self()),
        STREAM_CAPTURE_WRONG_THREAD, "a capture must end on the thread that began it");
    SIM_REQUIRE(!capture->invalidated, STREAM_CAPTURE_INVALIDATED,
                "an earlier error invalidated the capture");
    *graph = state().graphs.add(std::make_shared<Graph>(std::move(capture->graph)));
  });
}

SIM_EXPORT Result cuGraphDestroy(Handle graph) {
  return enter(kInitialised, [&] { state().graphs.remove(graph); });
}

SIM_EXPORT Result cuGraphInstantiateWithFlags(Handle* executable, Handle graph, uint64_t flags) {
  return enter(kWork, [&] {
    SIM_REQUIRE(flags == 0, NOT_SUPPORTED, "flags of instantiation are not simulated");
    required(executable) =
        state().executables.add(std::make_shared<Graph>(*state().graphs.at(graph)));
    note_graph(*executable);
  });
}

SIM_EXPORT Result cuGraphExecUpdate_v2(Handle executable, Handle graph, UpdateResult* result) {
  return enter(kWork, [&] {
    enum { kUpdated = 0, kTopologyChanged = 2 };
    note_graph(executable);
    Graph& current = *state().executables.at(executable);
    const Graph& next = *state().graphs.at(graph);
    required(result) = {same_topology(current, next) ? kUpdated : kTopologyChanged};
    SIM_REQUIRE(result->result == kUpdated, GRAPH_EXEC_UPDATE_FAILURE,
                "the graph's topology changed");
    current = next;
  });
}

SIM_EXPORT Result cuGraphLaunch(Handle executable, Handle handle) {
  return enter(kWork, [&] {
    Stream& stream = stream_of(handle);
    note_graph(executable);
    if (stream.capture) invalidate(*stream.capture, STREAM_CAPTURE_UNSUPPORTED, "launch a graph");
    for (const Node* node : running_order(*state().executables.at(executable))) {
      submit(stream, node->operation);
    }
  });
}

SIM_EXPORT Result cuGraphExecDestroy(Handle executable) {
  return enter(kInitialised, [&] {
    note_graph(executable);
    state().executables.remove(executable);
  });
}

}  // namespace sim
