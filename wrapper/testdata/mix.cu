// Folds a value into a hash, which so records every launch, and derives a predicate from it.
extern "C" __global__ void mix(long long* hash, int value, unsigned char* predicate,
                               long long* result) {
  *result = *hash = (*hash * 31 + value + 1) % 1000003;
  *predicate = *hash % 4;
}
