#include "aotpack/recording.h"

namespace AOTPACK_NAMESPACE {

// A segment's capture begins at its first launch, and ends at the next predicate.
class Recording::Recorder final : public Launcher {
 public:
  Recorder(const Resources& resources, const Bindings& bindings, CUstream stream,
           std::vector<Segment>& segments, std::vector<Segment>& spares)
      : Launcher(resources, bindings, stream), segments_(segments), spares_(spares) {}

  ~Recorder() override {
    Graph abandoned;
    if (capturing()) driver().cuStreamEndCapture(stream_, abandoned.put(model_.device()));
  }

  std::vector<Step> record(Steps steps) {
    end_segment();
    std::vector<Step> outer = std::exchange(steps_, {});
    steps();
    end_segment();
    return std::exchange(steps_, std::move(outer));
  }

  void repeat_while(Address predicate, int64_t at_most, Steps body) override {
    if (at_most <= 0) return;
    Step loop{Step::kLoop, 0, predicate, at_most, record(body), {}};
    steps_.push_back(std::move(loop));
  }

  void if_else(Address predicate, Steps then, Steps otherwise) override {
    Step branch{Step::kBranch, 0, predicate, 0, record(then), record(otherwise)};
    steps_.push_back(std::move(branch));
  }

  void measure(std::initializer_list<Address> sizes) override { sizes_ = sizes; }
  const std::vector<Address>& sizes() const { return sizes_; }

 private:
  bool capturing() const { return !kernels_.empty(); }

  // Thread-local mode leaves other threads free to use CUDA.
  void before_launch(size_t kernel) override {
    kernels_.push_back(kernel);
    if (kernels_.size() > 1) return;
    follows_launch_ = false;
    check(driver().cuStreamBeginCapture_v2(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
          "begin a capture");
  }

  void end_segment() {
    if (!capturing()) return;
    Segment segment{{}, std::exchange(kernels_, {})};
    Graph graph;
    check(driver().cuStreamEndCapture(stream_, graph.put(model_.device())), "end a capture");
    if (!update_spare(graph, segment)) {
      check(
          driver().cuGraphInstantiateWithFlags(segment.graph.put(model_.device()), graph.get(), 0),
          "instantiate a graph");
    }
    steps_.emplace_back().segment = segments_.size();
    segments_.push_back(std::move(segment));
  }

  // The driver lets a graph be updated or destroyed while it runs.
  bool update_spare(const Graph& graph, Segment& segment) {
    if (segments_.size() >= spares_.size()) return false;
    Segment& spare = spares_[segments_.size()];
    CUgraphExecUpdateResultInfo info{};
    if (spare.kernels != segment.kernels ||
        driver().cuGraphExecUpdate_v2(spare.graph.get(), graph.get(), &info) != CUDA_SUCCESS) {
      return false;
    }
    segment.graph = std::move(spare.graph);
    return true;
  }

  std::vector<Segment>& segments_;
  std::vector<Segment>& spares_;
  std::vector<Step> steps_;      // of the innermost list that is being recorded
  std::vector<size_t> kernels_;  // of the segment that is being captured
  std::vector<Address> sizes_;
};

Recording::Recording(const Resources& resources, const Bindings& bindings, CUstream stream,
                     Recording& spare) {
  Recorder recorder(resources, bindings, stream, segments_, spare.segments_);
  steps_ = recorder.record([&] { recorder.launch_all(); });
  sizes_ = recorder.sizes();
}

bool Recording::replay(const std::vector<Step>& steps, CUstream stream, StatusWord& status) const {
  for (const Step& step : steps) {
    switch (step.kind) {
      case Step::kSegment:
        check(driver().cuGraphLaunch(segments_[step.segment].graph.get(), stream),
              "launch the graph");
        break;
      case Step::kLoop:
        for (int64_t trip = 0; trip < step.trips; ++trip) {
          const bool holds = status.test(step.predicate, stream);
          if (status.faulted()) return false;
          if (!holds) break;
          if (!replay(step.body, stream, status)) return false;
        }
        break;
      case Step::kBranch:
        const bool holds = status.test(step.predicate, stream);
        if (status.faulted() || !replay(holds ? step.body : step.otherwise, stream, status)) {
          return false;
        }
    }
  }
  return true;
}

}  // namespace AOTPACK_NAMESPACE
