// Makes a size of a hash, and keeps a number that the stages after the measure must still find.
extern "C" __global__ void remainder_of(const long long* hash, long long divisor, long long* size,
                                        int* kept) {
  *size = *hash % divisor;
  *kept += 1;
}
