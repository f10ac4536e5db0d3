// Shapes a stream's capture into branches, by setting which nodes the next launch follows.
#pragma once

#include <vector>

#include "aotpack/driver.h"

namespace AOTPACK_NAMESPACE {

// Each branch must have a launch.
class Fork {
 public:
  // The first branch starts here.
  Fork(CUstream stream, bool follows_launch)
      : stream_(stream), follows_launch_(follows_launch), origin_(dependencies()) {}

  // Whether the branches start after a launch of the plan, and not after the caller's work.
  bool follows_launch() const { return follows_launch_; }

  void start_branch() {
    end_branch();
    follow(origin_);
  }

  void join() {
    end_branch();
    follow(ends_);
  }

 private:
  void end_branch() {
    const std::vector<CUgraphNode> end = dependencies();
    ends_.insert(ends_.end(), end.begin(), end.end());
  }

  std::vector<CUgraphNode> dependencies() const {
    int status = 0;
    const CUgraphNode* nodes = nullptr;
    size_t count = 0;
    check(driver().cuStreamGetCaptureInfo_v2(stream_, &status, nullptr, nullptr, &nodes, &count),
          "query a capture");
    return {nodes, nodes + count};
  }

  void follow(std::vector<CUgraphNode>& nodes) const {
    check(driver().cuStreamUpdateCaptureDependencies(stream_, nodes.data(), nodes.size(),
                                                     CU_STREAM_SET_CAPTURE_DEPENDENCIES),
          "branch a capture");
  }

  const CUstream stream_;
  const bool follows_launch_;
  std::vector<CUgraphNode> origin_, ends_;
};

}  // namespace AOTPACK_NAMESPACE
