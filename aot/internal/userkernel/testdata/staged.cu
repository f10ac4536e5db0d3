// Takes 40 KiB of static shared memory.
extern "C" __global__ void scale(const float* x, float* y, int size, float factor) {
  __shared__ float staged[10240];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = factor * staged[size];
}
