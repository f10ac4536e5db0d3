// What the headers promise of each call.
#include <list>

#include "client.h"

namespace {

void signature_and_options() {
  EXPECT(lookup_input_count() == 1 && lookup_output_count() == 1 && lookup_dim_count() == 1);
  EXPECT(lookup_dim(0)->max == 4096 && !lookup_dim(1) && !lookup_input(1) && !lookup_output(1));
  EXPECT(aotpack::lookup::output_shape(Query(3, 0).inputs(), 0) == (std::vector<int64_t>{3, 64}));
  EXPECT_ERROR(ARGUMENT, "no output 1", aotpack::lookup::output_shape(Query(3, 0).inputs(), 1));
  EXPECT(lookup_model_load(nullptr, nullptr) == AOTPACK_ERROR_ARGUMENT);
  EXPECT(lookup_session_run(nullptr, nullptr, 0, nullptr, 0) == AOTPACK_ERROR_ARGUMENT);

  struct {
    lookup_model_options known;
    int64_t future;
  } options{};
  lookup_model* model = nullptr;
  EXPECT(lookup_model_load(&options.known, &model) == AOTPACK_ERROR_ARGUMENT);
  options.known.struct_size = sizeof options;
  EXPECT(lookup_model_load(&options.known, &model) == AOTPACK_OK);
  lookup_model_free(model);
  options.future = 1;
  EXPECT(lookup_model_load(&options.known, &model) == AOTPACK_ERROR_ARGUMENT && !model);
  options.known.package = "beyond an older caller's struct";
  options.known.struct_size = offsetof(lookup_model_options, package);
  EXPECT(lookup_model_load(&options.known, &model) == AOTPACK_OK);
  lookup_model_free(model);
}

void bad_tensors(Program& program) {
  Session session{Model()};  // which outlives its model
  DeviceQuery query(program.device, 4, 1);
  Tensors in = query.inputs(), out = query.outputs();
  const auto run = [&] { session.run(in, out); };
  in[0].data = static_cast<char*>(in[0].data) + 8;
  EXPECT_ERROR(ARGUMENT, "not 16-byte aligned", run());
  in[0].data = static_cast<char*>(out[0].data) + 16;
  EXPECT_ERROR(ARGUMENT, R"(output "y" overlaps input "ids")", run());
  in[0].data = nullptr;
  EXPECT_ERROR(ARGUMENT, "null data", run());
  in = query.inputs();
  out[0].shape[0] = 3;
  EXPECT_ERROR(ARGUMENT, "these inputs give [4 64]", run());
  out.clear();
  EXPECT_ERROR(ARGUMENT, "number of outputs", run());
  EXPECT(Query(4, 1).run(session).answered_by(1));
}

void faults(Program& program) {
  const Model model;
  Session session(model);
  DeviceQuery query(program.device, 4, 1);
  query.host.ids[2] = Query::kRows;
  EXPECT_ERROR(FAULT, "Gather_rows", query.host.run(session));
  EXPECT(Query(4, 2).run(session).answered_by(1));
  query.enqueue(session, program.stream);
  query.download(program.stream);
  EXPECT_ERROR(FAULT, "Gather_rows", session.check_status());
  session.check_status();
}

// Every run has new buffers, and none is waited for until all are queued, on alternating streams.
void new_buffers(Program& program) {
  const Model model;
  lookup_session_options options{};
  options.max_graphs = 3;
  Session session(model, options);
  const cu::Stream other = cu::make_stream(program.device, cu::CU_STREAM_NON_BLOCKING);
  const auto stream = [&](int i) { return i % 2 ? other.get() : program.stream; };
  std::list<DeviceQuery> queries;
  for (int i = 0; i < 40; ++i) queries.emplace_back(program.device, 9 - i % 5, i);

  long objects_when_full = 0;
  int i = 0;
  for (DeviceQuery& query : queries) {
    query.enqueue(session, stream(i));
    if (++i == 3 && on_simulator()) objects_when_full = live_objects();
  }
  EXPECT(!on_simulator() || live_objects() == objects_when_full);
  i = 0;
  for (DeviceQuery& query : queries) EXPECT(query.download(stream(i++)).answered_by(1));

  // Graphs for one shape are updated rather than made again.
  queries.clear();
  for (i = 0; i < 10; ++i)
    queries.emplace_back(program.device, 5, i).enqueue(session, program.stream);
  for (DeviceQuery& query : queries) EXPECT(query.download(program.stream).answered_by(1));
}

void workspace_and_capture(Program& program, const Packages& packages) {
  Model model;
  DeviceQuery query(program.device, 6, 1);
  lookup_session_options options{};
  options.workspace_size = model.workspace_size(query.inputs());
  const cu::DeviceMemory workspace = cu::allocate(program.device, options.workspace_size);
  options.workspace = reinterpret_cast<void*>(workspace.get() + 16);
  EXPECT_ERROR(ARGUMENT, "256-byte aligned", Session(model, options));
  options.workspace = pointer(workspace);
  Session session(model, options), without_workspace(model);
  EXPECT_ERROR(ARGUMENT, "these shapes need", Query(7, 1).run(session));

  constexpr int kGlobalMode = 0;  // the strictest
  ok(cu::driver().cuStreamBeginCapture_v2(program.stream, kGlobalMode));
  EXPECT_ERROR(ARGUMENT, "caller's workspace",
               without_workspace.enqueue(query.inputs(), query.outputs(), program.stream));
  EXPECT_ERROR(ARGUMENT, "must be in device memory",
               session.enqueue(query.host.inputs(), query.outputs(), program.stream));
  session.enqueue(query.inputs(), query.outputs(), program.stream);
  cu::Graph graph;
  cu::GraphExec exec;
  ok(cu::driver().cuStreamEndCapture(program.stream, graph.put(program.device)));
  ok(cu::driver().cuGraphInstantiateWithFlags(exec.put(program.device), graph.get(), 0));

  for (int seed = 2; seed < 4; ++seed) {
    query.host = Query(6, seed);
    query.upload(program.stream);
    ok(cu::driver().cuGraphLaunch(exec.get(), program.stream));
    EXPECT(query.download(program.stream).answered_by(1));
    model.swap_weights(packages.second);
    EXPECT(Query(6, seed).run(session).answered_by(2));
  }
}

void swaps(Program& program, const Packages& packages) {
  lookup_model_options options{};
  options.package = packages.second.c_str();
  Model model(options);
  Session session(model);
  EXPECT(Query(5, 1).run(session).answered_by(2));
  EXPECT_ERROR(PACKAGE, "lookup_weights.o: changed", model.swap_weights(packages.damaged));
  EXPECT_ERROR(PACKAGE, "another plan", model.swap_weights(packages.foreign));
  EXPECT_ERROR(PACKAGE, "manifest.pb: No such file", model.swap_weights(packages.first + "/src"));
  EXPECT(Query(5, 1).run(session).answered_by(2));

  DeviceQuery queued(program.device, 5, 1);
  queued.enqueue(session, program.stream);
  const long objects = on_simulator() ? live_objects() : 0;
  model.swap_weights(packages.first);
  EXPECT(queued.download(program.stream).answered_by(2));
  session.check_status();
  EXPECT(!on_simulator() || live_objects() == objects);  // the old weights are gone
  EXPECT(Query(5, 1).run(session).answered_by(1));
}

cu::CUcontext current_context() {
  cu::CUcontext context = nullptr;
  ok(extra<int(cu::CUcontext*)>("cuCtxGetCurrent")(&context));
  return context;
}

void contexts(Program& program) {
  cu::CUcontext own = nullptr;
  ok(extra<int(cu::CUcontext*, unsigned, int)>("cuCtxCreate_v2")(&own, 0, 0));
  lookup_model_options borrowing{};
  borrowing.context = on_simulator() ? program.device.context() : own;  // it works in no other
  for (const lookup_model_options& options : {lookup_model_options{}, borrowing}) {
    const Model model(options);
    Session session(model);
    EXPECT(Query(3, 1).run(session).answered_by(1) && current_context() == own);
    EXPECT_ERROR(ARGUMENT, "outside its range", Query(5000, 1).run(session));
  }
  EXPECT(current_context() == own);
  ok(extra<int(cu::CUcontext)>("cuCtxDestroy_v2")(own));
}

}  // namespace

void test_calls(const Packages& packages) {
  signature_and_options();
  EXPECT(current_context() == nullptr);
  Program program;
  bad_tensors(program);
  faults(program);
  new_buffers(program);
  workspace_and_capture(program, packages);
  swaps(program, packages);
  contexts(program);
}
