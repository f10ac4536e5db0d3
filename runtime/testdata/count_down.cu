// Takes one from a counter, and says whether it is still positive. It is a fault to reach 13.
extern "C" __global__ void count_down(const int* from, int* to, bool* positive, int* status,
                                      int fault) {
  *to = *from - 1;
  *positive = *to > 0;
  if (*to == 13) *status = fault;
}
