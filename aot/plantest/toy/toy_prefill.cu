// Appends ids to one row of the toy model, and keeps its settings there.
#include "toy.cuh"

extern "C" __global__ void toy_prefill(const long long* ids, long long count,
                                       const float* temperature, const long long* top_k,
                                       const float* top_p, const float* penalty,
                                       const long long* seed, Header* header, long long* history,
                                       float* logits, long long* next, int* status, int fault) {
  header->noise = noise_of(*temperature, *top_k, *top_p, *penalty, *seed);
  for (long long i = 0; i < count; ++i) {
    if (!append(ids[i], *header, history)) *status = fault;
  }
  predict(*header, history, logits, next);
}
