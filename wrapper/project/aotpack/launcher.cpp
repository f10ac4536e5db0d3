#include "aotpack/launcher.h"

#include <cinttypes>
#include <memory>

#include "aotpack/fork.h"

namespace AOTPACK_NAMESPACE {
namespace {

// Graphs have had edges for programmatic launches since CUDA 12.3.
constexpr int kProgrammaticGraphVersion = 12030;

class Launcher final : public Run {
 public:
  Launcher(const Model& model, const Weights& weights, const Bindings& bindings, CUstream stream)
      : model_(model), weights_(weights), bindings_(bindings), stream_(stream) {}

  Address input(size_t index) const override { return bindings_.ports[index]; }
  Address output(size_t index) const override { return input(model_.plan().inputs.size() + index); }
  Address weight(size_t slot) const override { return weights_.address(slot); }
  Address arena(int64_t offset) const override { return bindings_.arena + offset; }
  Address status() const override { return bindings_.status; }
  int64_t sm_count() const override { return model_.sm_count(); }
  size_t count() const { return count_; }

  void launch(size_t kernel, const Grid& grid, std::initializer_list<Arg> args) override {
    if (grid.empty()) return;
    const char* name = model_.plan().kernels[kernel];
    const auto require = [name](bool fits, int64_t size) {
      if (!fits)
        refuse(
            format("cannot launch kernel %s: a size of %" PRId64 " is out of range", name, size));
    };
    const auto narrow = [&](int64_t size) {
      require(size >= 0 && size <= INT32_MAX, size);
      return static_cast<unsigned>(size);
    };

    CUlaunchAttribute attributes[2] = {};
    unsigned attribute_count = 0;
    if (const auto [x, y, z] = grid.cluster_blocks; x != 0) {
      attributes[attribute_count++] = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                       {narrow(x), narrow(y), narrow(z)}};
    }
    // What comes before the first launch is the caller's work, which the plan knows nothing of.
    if (grid.starts_early && follows_launch_ && driver().version() >= kProgrammaticGraphVersion) {
      attributes[attribute_count++] = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    }

    CUlaunchConfig config{};
    config.gridDimX = narrow(grid.blocks.x);
    config.gridDimY = narrow(grid.blocks.y);
    config.gridDimZ = narrow(grid.blocks.z);
    config.blockDimX = narrow(grid.threads.x);
    config.blockDimY = narrow(grid.threads.y);
    config.blockDimZ = narrow(grid.threads.z);
    config.sharedMemBytes = narrow(grid.shared_bytes);
    config.hStream = stream_;
    config.attrs = attribute_count ? attributes : nullptr;
    config.numAttrs = attribute_count;

    params_.clear();
    for (const Arg& arg : args) {
      require(arg.fits(), arg.value());
      params_.push_back(const_cast<void*>(arg.bytes()));
    }
    const CUfunction function = model_.function(kernel, grid.shared_bytes);
    check(driver().cuLaunchKernelEx(&config, function, params_.data(), nullptr), "launch kernel",
          name);
    ++count_;
    follows_launch_ = true;
  }

  void start_branch() override {
    if (fork_) {
      fork_->start_branch();
    } else {
      fork_ = std::make_unique<Fork>(stream_, follows_launch_);
    }
    follows_launch_ = fork_->follows_launch();
  }

  void join_branches() override {
    if (fork_) fork_->join();
    fork_.reset();
    follows_launch_ = count_ > 0;
  }

 private:
  const Model& model_;
  const Weights& weights_;
  const Bindings& bindings_;
  const CUstream stream_;
  std::vector<void*> params_;
  std::unique_ptr<Fork> fork_;
  size_t count_ = 0;
  bool follows_launch_ = false;
};

}  // namespace

size_t launch_plan(const Model& model, const Weights& weights, const Bindings& bindings,
                   CUstream stream) {
  Launcher launcher(model, weights, bindings, stream);
  model.variant(bindings.dims.data()).launch(launcher, bindings.dims.data());
  launcher.join_branches();
  return launcher.count();
}

}  // namespace AOTPACK_NAMESPACE
