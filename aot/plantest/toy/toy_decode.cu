// Appends one id to each row of the toy model that is not free. A block takes a row.
#include "toy.cuh"

extern "C" __global__ void toy_decode(const long long* ids, Header* headers, long long* histories,
                                      float* logits, long long* next, int* status, int fault) {
  const int row = blockIdx.x;
  long long* history = histories + row * kContext;
  if (headers[row].length > 0 && !append(ids[row], headers[row], history)) *status = fault;
  predict(headers[row], history, logits + row * kVocabulary, next + row);
}
