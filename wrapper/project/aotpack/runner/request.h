// The tensors of one run, read from a file.
#pragma once

#include "aotpack/runner/runner.h"
#include "aotpack/runner/safetensors.h"

namespace AOTPACK_NAMESPACE {

// Throws what the engine says of a failed call.
inline void require_ok(const Engine& engine, aotpack_status status) {
  if (status != AOTPACK_OK) throw Error(status, engine.last_error());
}

class Request {
 public:
  // Checks the inputs and allocates the outputs.
  Request(const Package& package, const Engine& engine, size_t entry, const std::string& path);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  size_t entry() const { return entry_; }
  void run(Engine& engine);

  // Views of host memory, in the model's order.
  Engine::Tensors inputs() const { return {input_views_.data(), input_views_.size()}; }
  Engine::Tensors outputs() const { return {output_views_.data(), output_views_.size()}; }

  const NamedTensors& named_outputs() const { return outputs_; }

 private:
  const size_t entry_;
  NamedTensors inputs_, outputs_;
  std::vector<aotpack_tensor> input_views_, output_views_;
  std::vector<size_t> measured_;  // the outputs whose shapes depend on data; their views are blank
};

}  // namespace AOTPACK_NAMESPACE
