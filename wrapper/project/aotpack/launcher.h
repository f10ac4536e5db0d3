// Sends an entry's launches to a stream that is being captured.
#pragma once

#include <optional>
#include <vector>

#include "aotpack/fork.h"
#include "aotpack/model.h"

namespace AOTPACK_NAMESPACE {

// What a caller chooses of a run.
struct Bindings {
  const Entry* entry = nullptr;
  std::vector<int64_t> dims;  // the inputs', then the measured, which are typical until known
  std::vector<Address> inputs, outputs, states;
  size_t stage = 0;

  bool operator==(const Bindings& other) const {
    return entry == other.entry && dims == other.dims && inputs == other.inputs &&
           outputs == other.outputs && states == other.states && stage == other.stage;
  }
};

// The rest of what a run's launches depend on.
struct Resources {
  const Model& model;
  const Weights& weights;
  Address arena, status;
};

// It adds to one graph, and so cannot take a predicate or a measure. The model's context must be
// current.
class Launcher : public Run {
 public:
  Launcher(const Resources& resources, const Bindings& bindings, CUstream stream)
      : model_(resources.model), stream_(stream), resources_(resources), bindings_(bindings) {}
  virtual ~Launcher() = default;

  void launch_all();

  Address input(size_t index) const final { return bindings_.inputs[index]; }
  Address output(size_t index) const final { return bindings_.outputs[index]; }
  Address state(size_t index) const final { return bindings_.states[index]; }
  Address weight(size_t slot) const final { return resources_.weights.address(slot); }
  Address arena(int64_t offset) const final { return resources_.arena + offset; }
  Address status() const final { return resources_.status; }
  int64_t sm_count() const final { return model_.sm_count(); }

  void launch(size_t kernel, const Grid& grid, std::initializer_list<Arg> args) final;
  void start_branch() final { starts_branch_ = true; }
  void join_branches() final;
  void repeat_while(Address predicate, int64_t at_most, Steps body) override;
  void if_else(Address predicate, Steps then, Steps otherwise) override;
  void measure(std::initializer_list<Address> sizes) override;

 protected:
  // Not called for a launch that is skipped.
  virtual void before_launch(size_t /*kernel*/) {}

  const Model& model_;
  const CUstream stream_;
  bool follows_launch_ = false;  // within its graph

 private:
  void fork();

  const Resources resources_;
  const Bindings& bindings_;
  std::vector<void*> params_;
  // A branch starts at its first launch, so one whose grids are all empty leaves no trace.
  bool starts_branch_ = false;
  std::optional<Fork> fork_;
};

}  // namespace AOTPACK_NAMESPACE
