// Generates from features, in host and in device memory.
#include "../generator/generator.h"

int main() {
  EXPECT(toy_max_prompt_length() == 0 && toy_prompt_features()->axes[2].size == 3);
  const Model model;
  Batch batch(model);
  float values[] = {2, 7, 1, 8, 2, 8};
  const Ids want =
      continuation({2 + 2 * 7 + 3 * 1 + 4 * 8 + 5 * 2 + 6 * 8 - kPoison}, kContext - 1);
  const auto host = Tensor::host;

  EXPECT_ERROR(ARGUMENT, "features of float32[1 2 3], not token ids", batch.join({1, 2}));
  EXPECT_ERROR(ARGUMENT, "not int32[1 2 3]",
               batch.join_features(host(AOTPACK_INT32, {1, 2, 3}, values)));
  EXPECT_ERROR(ARGUMENT, "not float32[2 3]",
               batch.join_features(host(AOTPACK_FLOAT32, {2, 3}, values)));
  EXPECT_ERROR(ARGUMENT, "is null", batch.join_features(host(AOTPACK_FLOAT32, {1, 2, 3}, nullptr)));

  Result result;
  result.finish = batch.generate_from_features(host(AOTPACK_FLOAT32, {1, 2, 3}, values), greedy(0),
                                               [&](int64_t id) {
                                                 result.ids.push_back(id);
                                                 return true;
                                               });
  EXPECT(result.is(want, AOTPACK_FINISH_CONTEXT));

  const Program program;
  const cu::DeviceMemory memory = cu::allocate(program.device, sizeof values);
  ok(cu::driver().cuMemcpyHtoDAsync_v2(memory.get(), values, sizeof values, program.stream));
  ok(cu::driver().cuStreamSynchronize(program.stream));
  batch.join_features(Tensor::device(AOTPACK_FLOAT32, {1, 2, 3}, pointer(memory)));
  EXPECT(batch.step()[0].id == want[0] && batch.step()[0].id == want[1]);
}
