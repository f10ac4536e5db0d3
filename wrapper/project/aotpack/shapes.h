// Reads an entry's dimensions from the shapes of its inputs.
#pragma once

#include <string>
#include <vector>

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

using Tensors = Span<aotpack_tensor>;

// Refuses an index that is no entry's.
const Entry& entry_at(const Plan& plan, size_t index);

// Whether the entry's last input is the seed of its random numbers, which a run may leave out.
bool is_seeded(const Entry& entry);

size_t total_rank(Span<aotpack_port> ports);

// Names the sizes of the inputs' dimensions, and of so many measured ones.
std::string dims_text(const Entry& entry, const int64_t* dims, size_t measured);

// Dimensions that are within their ranges and pass every guard, and the shapes that they give.
class Shapes {
 public:
  Shapes(const Entry& entry, Tensors inputs);

  const Entry& entry() const { return entry_; }
  const int64_t* dims() const { return dims_.data(); }
  // The shapes of the states, end to end.
  Span<int64_t> state_sizes() const {
    return {sizes_.data() + first_state_size_, sizes_.size() - first_state_size_};
  }

  void copy_output(size_t index, int64_t* shape, size_t rank) const;
  void check_outputs(Tensors outputs) const;

 private:
  void read_dims(Tensors inputs);
  void check_input(const aotpack_port& port, const aotpack_tensor& input,
                   const int64_t* want) const;
  std::string explain_size(const aotpack_axis& axis, int64_t size) const;

  const Entry& entry_;
  std::vector<int64_t> dims_;
  std::vector<int64_t> sizes_;  // the shapes of the inputs, outputs and states, end to end
  const size_t first_output_size_, first_state_size_;
};

}  // namespace AOTPACK_NAMESPACE
