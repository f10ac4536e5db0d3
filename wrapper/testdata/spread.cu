// Writes a number and each position to a buffer of one element for each block.
extern "C" __global__ void spread(const int* number, int* y) {
  y[blockIdx.x] = *number + blockIdx.x;
}
