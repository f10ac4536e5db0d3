// What the headers promise of entries and states.
#include <thread>

#include "generator.h"

namespace {

int64_t next_after(const Ids& history) { return continuation(history, 1)[0]; }

Ids decode(Session& session, State& state, Ids ids) {
  const auto rows = static_cast<int64_t>(ids.size());
  std::vector<float> logits(rows * kVocabulary);
  const Tensor in_place = Tensor::host(AOTPACK_INT64, {rows, 1}, ids.data());
  session.run({in_place},
              {Tensor::host(AOTPACK_FLOAT32, {rows, kVocabulary}, logits.data()), in_place}, &state,
              Entry::named("decode"));
  return ids;
}

void signatures() {
  const std::vector<Entry> entries = Entry::all();
  EXPECT(entries.size() == 2 && entries[1].name() == std::string("decode"));
  EXPECT(toy_input_count() == 6 && toy_input(5) == toy_entry_input(0, 5));
  EXPECT(entries[1].inputs().size() == 1 && entries[1].outputs().size() == 2);
  EXPECT(entries[1].dims()[0].max == 4 && entries[1].states()[1].axes[1].size == kContext);
  EXPECT(!toy_entry_name(2) && !toy_entry_input(2, 0) && !toy_entry_state(0, 2));
  const Tensors ids = {Tensor::host(AOTPACK_INT64, {3, 1}, nullptr)};
  EXPECT(entries[1].output_shape(ids, 0) == (Ids{3, kVocabulary}));
  EXPECT(Model().workspace_size(ids, entries[1]) == 0);
  EXPECT_ERROR(ARGUMENT, R"(no entry "encode")", Entry::named("encode"));
  EXPECT(toy_entry_output_shape(2, nullptr, 0, 0, nullptr, 0) == AOTPACK_ERROR_ARGUMENT);
  EXPECT(std::strstr(toy_last_error(), "no entry 2"));
}

void lifetimes() {
  auto model = std::make_unique<Model>();
  Session session(*model);
  State state(*model), fresh_copy = state.copy();
  model.reset();  // they keep it alive

  EXPECT(Prefill({3, 1}).run(session, state) == next_after({3, 1}));
  State fork = state.copy();
  EXPECT(decode(session, state, {4})[0] == next_after({3, 1, 4}));
  EXPECT(decode(session, fork, {5})[0] == next_after({3, 1, 5}));
  EXPECT(Prefill({9}).run(session, fresh_copy) == next_after({9}));

  EXPECT_ERROR(ARGUMENT, R"(state "header" has shape [1 2], but these inputs need [2 2]; reset)",
               decode(session, state, {1, 2}));
  EXPECT(decode(session, state, {1})[0] == next_after({3, 1, 4, 1}));
  state.reset();
  EXPECT(decode(session, state, {1, 2}) == (Ids{0, 0}));  // as free rows give
  state.reset();
  EXPECT_ERROR(FAULT, "poison", Prefill({7, kPoison}).run(session, state));
  state.reset();
  EXPECT(Prefill({8}).run(session, state) == next_after({8}));
}

void refusals(Program& program) {
  const Model model;
  Session session(model);
  State state(model), foreign{Model()};
  Prefill prefill({1});
  EXPECT_ERROR(ARGUMENT, "has state: create one", session.run(prefill.inputs(), prefill.outputs()));
  EXPECT_ERROR(ARGUMENT, "another model", prefill.run(session, foreign));
  EXPECT(toy_state_reset(nullptr) == AOTPACK_ERROR_ARGUMENT);

  // A run that is refused gives the state no shapes.
  const cu::DeviceMemory memory = cu::allocate(program.device, 1024);
  const Tensor ids = Tensor::device(AOTPACK_INT64, {2, 1}, pointer(memory));
  const Tensor logits = Tensor::device(AOTPACK_FLOAT32, {2, kVocabulary}, pointer(memory));
  EXPECT_ERROR(ARGUMENT, "overlaps", session.run({ids}, {logits, ids}, &state, Entry::all()[1]));
  EXPECT(prefill.run(session, state) == next_after({1}));

  ok(cu::driver().cuStreamBeginCapture_v2(program.stream, cu::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_ERROR(ARGUMENT, "with state cannot join a capture",
               session.enqueue({ids}, {logits, ids}, program.stream, &state, Entry::all()[1]));
  cu::Graph graph;
  ok(cu::driver().cuStreamEndCapture(program.stream, graph.put(program.device)));
}

// Nothing is waited for between runs from two sessions on two streams, nor before the copy.
void ordering(Program& program) {
  const Model model;
  Session sessions[] = {Session(model), Session(model)};
  const cu::Stream other = cu::make_stream(program.device, cu::CU_STREAM_NON_BLOCKING);
  const cu::DeviceMemory memory = cu::allocate(program.device, 1024);
  const Tensor ids = Tensor::device(AOTPACK_INT64, {1, 1}, pointer(memory));
  const Tensor logits = Tensor::device(AOTPACK_FLOAT32, {1, kVocabulary}, pointer(memory, 16));
  State state(model);
  Prefill prefill({2, 7});
  sessions[0].enqueue(prefill.inputs(), {logits, ids}, program.stream, &state);
  for (int i = 1; i <= 10; ++i) {
    sessions[i % 2].enqueue({ids}, {logits, ids}, i % 2 ? other.get() : program.stream, &state,
                            Entry::named("decode"));
  }
  State copy = state.copy();
  const Ids want = continuation({2, 7}, 12);
  EXPECT(decode(sessions[0], copy, {want[10]})[0] == want[11]);
}

}  // namespace

void test_states() {
  signatures();
  lifetimes();
  Program program;
  refusals(program);
  ordering(program);
}

// Each thread appends the same id, so the order does not matter unless a run is lost.
void test_shared_state() {
  constexpr int kThreads = 4, kRuns = 5;
  const Model model;
  State state(model);
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      Session session(model);
      for (int run = 0; run < kRuns; ++run) {
        Prefill({6}).run(session, state);
        state.copy().reset();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  Session session(model);
  EXPECT(Prefill({6}).run(session, state) == next_after(Ids(kThreads * kRuns + 1, 6)));
}
