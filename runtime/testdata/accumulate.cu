// Adds x to a running total, and gives the total.
extern "C" __global__ void accumulate(const long long* x, long long* total, long long* y) {
  y[blockIdx.x] = total[blockIdx.x] += x[blockIdx.x];
}
