#include "aotpack/runner/request.h"

#include "aotpack/checksum.h"

namespace AOTPACK_NAMESPACE {
namespace {

aotpack_tensor view_of(HostTensor& tensor) {
  return {tensor.data.data(), AOTPACK_HOST, tensor.dtype, tensor.shape.size(), tensor.shape.data()};
}

void remove_fixed_inputs(NamedTensors& inputs, Span<FixedInput> fixed_inputs) {
  for (const FixedInput& fixed : fixed_inputs) {
    const auto given = inputs.find(fixed.name);
    if (given == inputs.end()) continue;
    if (given->second.type_text() != fixed.type || sha256(given->second.data) != fixed.sha256) {
      refuse(format(
          "input %s was fixed when the package was built, as %s, and the value given differs",
          quote(fixed.name).c_str(), fixed.type));
    }
    inputs.erase(given);
  }
}

void require_known_input(const Engine& engine, size_t entry, const std::string& name) {
  std::string known;
  for (size_t i = 0; const aotpack_port* port = engine.input(entry, i); ++i) {
    if (name == port->name) return;
    known += (i ? ", " : "") + quote(port->name);
  }
  refuse("unknown input " + quote(name) + "; the model takes " + (known.empty() ? "none" : known));
}

}  // namespace

Request::Request(const Package& package, const Engine& engine, size_t entry,
                 const std::string& path)
    : entry_(entry), inputs_(read_safetensors(path)) {
  remove_fixed_inputs(inputs_, package.entries[entry].fixed_inputs);
  for (const auto& given : inputs_) require_known_input(engine, entry, given.first);
  for (size_t i = 0; const aotpack_port* port = engine.input(entry, i); ++i) {
    const auto given = inputs_.find(port->name);
    if (given == inputs_.end()) refuse("missing input " + quote(port->name));
    input_views_.push_back(view_of(given->second));
  }
  for (size_t i = 0; const aotpack_port* port = engine.output(entry, i); ++i) {
    HostTensor& output = outputs_[port->name];
    output.dtype = port->dtype;
    output.shape.resize(port->rank);
    require_ok(engine, engine.output_shape(entry, inputs(), i, output.shape.data()));
    output.data.resize(byte_size(output.dtype, output.shape.data(), output.shape.size()));
    output_views_.push_back(view_of(output));
  }
}

}  // namespace AOTPACK_NAMESPACE
