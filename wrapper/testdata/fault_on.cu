// Reports a fault if any of so many numbers has a given value.
extern "C" __global__ void fault_on(const long long* numbers, long long count, long long value,
                                    int* status, int fault) {
  for (long long i = 0; i < count; ++i) {
    if (numbers[i] == value) *status = fault;
  }
}
