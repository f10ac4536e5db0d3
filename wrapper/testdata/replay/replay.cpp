// usage: replay [ENTRY SIZE PLACE]...
//
// Makes each run on one state, with its output in that place, and prints the result. A run that
// faults prints -1, and the state is reset.
#include <cinttypes>
#include <flow.hpp>
#include <numeric>

#include "../support.h"

using namespace aotpack::flow;

namespace {

constexpr size_t kPlaces = 16, kPlaceBytes = 16, kLargestInput = 256;

// The refusal must leave the caller's capture as it was.
void refuses_capture(Program& program, Session& session, State& state, const Tensor& output) {
  ok(cu::driver().cuStreamBeginCapture_v2(program.stream, cu::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_ERROR(ARGUMENT, "cannot join a capture: the host waits",
               session.enqueue({Tensor::device(AOTPACK_UINT8, {0}, nullptr)}, {output},
                               program.stream, &state, Entry::named("steer")));
  cu::Graph graph;
  ok(cu::driver().cuStreamEndCapture(program.stream, graph.put(program.device)));
}

// A thousand for each row, and the elements.
int64_t table_sum(Session& session) {
  const Tensor table = session.output(1);
  std::vector<int32_t> elements(table.shape[0] * table.shape[1]);
  session.copy_output(1, elements.data(), elements.size() * sizeof(int32_t));
  return std::accumulate(elements.begin(), elements.end(), 1000 * table.shape[0]);
}

}  // namespace

int main(int argc, char** argv) {
  Program program;
  const cu::DeviceMemory x = cu::allocate(program.device, kLargestInput);
  const cu::DeviceMemory results = cu::allocate(program.device, kPlaces * kPlaceBytes);
  const Model model;
  Session session(model);
  State state(model);
  if (argc == 1) {
    refuses_capture(program, session, state, Tensor::device(AOTPACK_INT64, {}, pointer(results)));
  }
  for (int i = 1; i < argc; i += 3) {
    const size_t offset = std::atoi(argv[i + 2]) * kPlaceBytes;
    int64_t result = -1;
    try {
      const Entry entry = Entry::named(argv[i]);
      Tensors outputs(entry.outputs().size());
      outputs[0] = Tensor::device(AOTPACK_INT64, {}, pointer(results, offset));
      session.run({Tensor::device(AOTPACK_UINT8, {std::atoi(argv[i + 1])}, pointer(x))}, outputs,
                  &state, entry);
      ok(cu::driver().cuMemcpyDtoHAsync_v2(&result, results.get() + offset, sizeof result,
                                           program.stream));
      ok(cu::driver().cuStreamSynchronize(program.stream));
      if (outputs.size() > 1) result += table_sum(session);
    } catch (const Error& error) {
      EXPECT(error.status() == AOTPACK_ERROR_FAULT);
      state.reset();
    }
    std::printf("%" PRId64 "\n", result);
  }
}
