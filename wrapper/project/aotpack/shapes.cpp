#include "aotpack/shapes.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {
namespace {

std::string axes_text(const aotpack_port& port) {
  std::string text = "[";
  for (const aotpack_axis& axis : Span<aotpack_axis>(port.axes, port.rank)) {
    if (&axis != port.axes) text += ", ";
    text += axis.expression ? axis.expression : std::to_string(axis.size).c_str();
  }
  return text + "]";
}

std::string has_shape(const char* role, const aotpack_port& port, const aotpack_tensor& tensor) {
  return format("%s %s has shape %s", role, quote(port.name).c_str(),
                shape_text(tensor.shape, tensor.rank).c_str());
}

// The role is "input" or "output".
void check_count(const char* role, Span<aotpack_port> ports, Tensors tensors) {
  const size_t given = tensors.begin() ? tensors.size() : 0;
  if (given != ports.size()) {
    refuse(format("the number of %ss must be %zu, not %zu", role, ports.size(), given));
  }
}

void check_type_and_rank(const char* role, const aotpack_port& port, const aotpack_tensor& tensor) {
  if (tensor.dtype != port.dtype) {
    refuse(format("%s %s must be %s, not %s", role, quote(port.name).c_str(),
                  describe(port.dtype).name, describe(tensor.dtype).name));
  }
  if (tensor.rank > 0 && !tensor.shape) {
    refuse(format("%s %s has a null shape", role, quote(port.name).c_str()));
  }
  if (tensor.rank != port.rank) {
    refuse(format("%s, but must have rank %zu: %s", has_shape(role, port, tensor).c_str(),
                  port.rank, axes_text(port).c_str()));
  }
}

}  // namespace

const Entry& entry_at(const Plan& plan, size_t index) {
  if (const Entry* entry = plan.entries.find(index)) return *entry;
  refuse(format("there is no entry %zu; the model has %zu", index, plan.entries.size()));
}

bool is_seeded(const Entry& entry) {
  const aotpack_port* last = entry.inputs.find(entry.inputs.size() - 1);
  return last && std::strcmp(last->name, "aotpack_seed") == 0 && last->dtype == AOTPACK_INT64 &&
         last->rank == 0;
}

size_t total_rank(Span<aotpack_port> ports) {
  size_t total = 0;
  for (const aotpack_port& port : ports) total += port.rank;
  return total;
}

std::string dims_text(const Entry& entry, const int64_t* dims, size_t measured) {
  std::string text;
  for (size_t i = 0, given = entry.dims.size(); i < given + measured; ++i) {
    const aotpack_dim& dim = i < given ? entry.dims[i] : entry.measuring->dims[i - given];
    text += format("%s%s=%" PRId64, i ? ", " : "", dim.name, dims[i]);
  }
  return text;
}

Shapes::Shapes(const Entry& entry, Tensors inputs)
    : entry_(entry),
      dims_(entry.dims.size()),
      first_output_size_(total_rank(entry.inputs)),
      first_state_size_(first_output_size_ + total_rank(entry.outputs)) {
  const bool omits_seed = is_seeded(entry) && inputs.size() < entry.inputs.size();
  check_count("input", {entry.inputs.begin(), entry.inputs.size() - omits_seed}, inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    check_type_and_rank("input", entry.inputs[i], inputs[i]);
  read_dims(inputs);

  sizes_.resize(first_state_size_ + total_rank(entry.states));
  ShapeWriter writer(sizes_.data());
  entry.port_shapes(writer, dims());
  const int64_t* want = sizes_.data();
  for (size_t i = 0; i < inputs.size(); want += inputs[i++].rank) {
    check_input(entry.inputs[i], inputs[i], want);
  }
  if (const char* rule = entry.broken_guard(dims())) {
    refuse(format("%s (%s)", rule, dims_text(entry, dims(), 0).c_str()));
  }
}

// The ranges come first: only within them is the plan's arithmetic free of overflow.
void Shapes::read_dims(Tensors inputs) {
  for (size_t i = 0; i < dims_.size(); ++i) {
    const aotpack_dim& dim = entry_.dims[i];
    const DimSource& source = entry_.dim_sources[i];
    const aotpack_tensor& input = inputs[source.input];
    int64_t scaled = 0;
    const bool overflow = __builtin_sub_overflow(input.shape[source.axis], source.offset, &scaled);
    dims_[i] = floor_div(scaled, source.scale);
    if (overflow || dims_[i] < dim.min || dims_[i] > dim.max) {
      refuse(format("%s: dimension %s is %" PRId64 ", outside its range of %" PRId64 " to %" PRId64,
                    has_shape("input", entry_.inputs[source.input], input).c_str(),
                    quote(dim.name).c_str(), dims_[i], dim.min, dim.max));
    }
  }
}

void Shapes::check_input(const aotpack_port& port, const aotpack_tensor& input,
                         const int64_t* want) const {
  for (size_t axis = 0; axis < port.rank; ++axis) {
    if (input.shape[axis] == want[axis]) continue;
    refuse(format("%s, but axis %zu must be %s", has_shape("input", port, input).c_str(), axis,
                  explain_size(port.axes[axis], want[axis]).c_str()));
  }
}

void Shapes::check_outputs(Tensors outputs) const {
  check_count("output", entry_.outputs, outputs);
  const int64_t* want = sizes_.data() + first_output_size_;
  for (size_t i = 0; i < outputs.size(); want += entry_.outputs[i++].rank) {
    if (entry_.depends_on_data(i)) continue;
    check_type_and_rank("output", entry_.outputs[i], outputs[i]);
    if (std::equal(want, want + outputs[i].rank, outputs[i].shape)) continue;
    refuse(format("%s, but these inputs give %s",
                  has_shape("output", entry_.outputs[i], outputs[i]).c_str(),
                  shape_text(want, outputs[i].rank).c_str()));
  }
}

void Shapes::copy_output(size_t index, int64_t* shape, size_t rank) const {
  const aotpack_port* port = entry_.outputs.find(index);
  if (!port)
    refuse(format("there is no output %zu; the model has %zu", index, entry_.outputs.size()));
  if (rank != port->rank || (rank > 0 && !shape)) {
    refuse(format("output %s needs room for a shape of rank %zu", quote(port->name).c_str(),
                  port->rank));
  }
  const size_t first = first_output_size_ + total_rank({entry_.outputs.begin(), index});
  std::copy_n(sizes_.data() + first, rank, shape);
}

std::string Shapes::explain_size(const aotpack_axis& axis, int64_t size) const {
  if (!axis.expression) return std::to_string(size);
  for (size_t i = 0; i < dims_.size(); ++i) {
    if (std::strcmp(axis.expression, entry_.dims[i].name) != 0) continue;
    const DimSource& source = entry_.dim_sources[i];
    return format("%s, which axis %zu of input %s sets to %" PRId64, axis.expression, source.axis,
                  quote(entry_.inputs[source.input].name).c_str(), size);
  }
  return format("%s, which is %" PRId64, axis.expression, size);
}

}  // namespace AOTPACK_NAMESPACE
