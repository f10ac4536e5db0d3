#include "aotpack/runner/request.h"

#include <algorithm>

#include "aotpack/checksum.h"

namespace AOTPACK_NAMESPACE {
namespace {

aotpack_tensor view_of(HostTensor& tensor) {
  return {tensor.data.data(), AOTPACK_HOST, tensor.dtype, tensor.shape.size(), tensor.shape.data()};
}

void allocate(HostTensor& tensor) {
  tensor.data.resize(byte_size(tensor.dtype, tensor.shape.data(), tensor.shape.size()));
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
    if (given == inputs_.end() && std::string(port->name) == "aotpack_seed") break;
    if (given == inputs_.end()) refuse("missing input " + quote(port->name));
    input_views_.push_back(view_of(given->second));
  }
  for (size_t i = 0; const aotpack_port* port = engine.output(entry, i); ++i) {
    HostTensor& output = outputs_[port->name];
    output.dtype = port->dtype;
    output.shape.resize(port->rank);
    require_ok(engine, engine.output_shape(entry, inputs(), i, output.shape.data()));
    if (std::count(output.shape.begin(), output.shape.end(), -1) > 0) {
      measured_.push_back(i);
      output_views_.emplace_back();
    } else {
      allocate(output);
      output_views_.push_back(view_of(output));
    }
  }
}

void Request::run(Engine& engine) {
  require_ok(engine, engine.run(entry_, inputs(), outputs()));
  for (const size_t i : measured_) {
    aotpack_tensor measured{};
    require_ok(engine, engine.measured_output(i, &measured));
    HostTensor& output = outputs_.at(engine.output(entry_, i)->name);
    output.shape.assign(measured.shape, measured.shape + measured.rank);
    allocate(output);
    require_ok(engine, engine.copy_output(i, output.data.data(), output.data.size()));
  }
}

}  // namespace AOTPACK_NAMESPACE
