// Starts a free row of the toy model with one token, which is a digest of the whole prompt.
#include "toy.cuh"

extern "C" __global__ void toy_encode(const Element* prompt, long long count,
                                      const float* temperature, const long long* top_k,
                                      const float* top_p, const float* penalty,
                                      const long long* seed, Header* header, long long* history,
                                      float* logits, long long* next, int* status, int fault) {
  header->noise = noise_of(*temperature, *top_k, *top_p, *penalty, *seed);
  unsigned long long sum = 0;
  for (long long i = 0; i < count; ++i) sum += (i + 1) * static_cast<long long>(prompt[i]);
  if (header->length > 0 || !append(sum % kPoison, *header, history)) *status = fault;
  predict(*header, history, logits, next);
}
